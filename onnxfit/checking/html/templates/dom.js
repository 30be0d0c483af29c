// Small helpers for the page. Strings always become text nodes, never markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Paper has nothing to click on.
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));

function button(text, action) {
  const made = element("button", "", text);
  made.addEventListener("click", action);
  return made;
}
