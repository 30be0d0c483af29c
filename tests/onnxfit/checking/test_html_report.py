"""The HTML report, in a real browser."""

import itertools
import re
import shutil

import numpy as np
import onnx
import pytest

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.expressions import evaluate
from tests.support.graphs import model
from tests.support.networks import pyramid

playwright = pytest.importorskip("playwright.sync_api")

TRY_SIZES = """(all) => all.map((sizes) => {
    for (const box of document.querySelectorAll("#boxes input")) box.value = sizes[box.name] ?? box.value;
    document.querySelector("#boxes input").dispatchEvent(new Event("input"));
    const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent);
    return {
        word: texts("#answer b")[0],
        node: texts("#answer code")[0],
        failure: document.querySelector("#trace").hidden ? null : texts("#trace-failure span")[0],
        cases: texts("#cases .mark"),
        broken: texts("#rules .mark").includes("fails"),
        nearest: texts("#suggestions button"),
        shapes: [...document.querySelectorAll("#tensors tbody tr")]
            .filter((row) => row.querySelector("small").textContent !== "weight")
            .map((row) => row.lastChild.textContent),
    };
})"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a model's report. The test fails if the page logs anything, or asks for any other file."""
    context, noise, report = browser.new_context(), [], tmp_path / "report.html"
    context.on("console", lambda message: noise.append(message.text))
    context.on("weberror", lambda error: noise.append(error.error))
    context.on("request", lambda request: request.url == report.as_uri() or noise.append(request.url))

    def open_report(proto, *arguments, status=0):
        onnxfit_command("check", saved(proto, tmp_path), *arguments, "--report", report, status=status)
        page = context.new_page()
        page.goto(report.as_uri())
        return page

    yield open_report
    context.close()
    assert noise == []


def typed(page):
    return [int(box.input_value()) for box in page.locator("#boxes input").all()]


ARITHMETIC = """
    a = Shape <end=1> (x)  b = Shape <start=1> (x)  less = Sub(a, seven)  quotient = Div(less, b)  rest = Mod(less, b)
    real = Cast <to=1> (a)  root = Sqrt(real)  up = Ceil(root)  side = Cast <to=7> (up)
    size = Abs(quotient)  area = Mul(a, b)  huge = Mul(area, area)  digit = Mod(huge, seven)
    dims = Concat <axis=0> (size, rest, side, digit)  c = ConstantOfShape(dims)
    r = Resize(x, , scales)  y, i = TopK(r, seven)"""
MODELS = {
    "periodic": pyramid(3, "Add", "float[1,1,A,B] image"),
    "linked": model(
        "float[A] p, float[B] q",
        "j = Concat <axis=0> (p, q) y, i = TopK(j, k) z = Add(p, q)",
        constants="int64[1] k = {9}",
    ),
    "arithmetic": model("float[A,B] x", ARITHMETIC, constants="int64[1] seven = {7}, float[2] scales = {0.7, 0.35}"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_page_judges_sizes_and_shapes_as_python_does(open_report, name):
    report = onnxfit.check(MODELS[name]).to_dict()
    shapes = [*report["inputs"].values(), *(each["shape"] for each in report["tensors"].values())]
    tried = [
        {"A": a, "B": b}
        for a, b in itertools.product([*range(1, 11), 16, 17, 90, 2**31 - 8], [1, 5, 19, 20, 180, 2**31 - 8])
    ]
    answers = open_report(MODELS[name]).evaluate(TRY_SIZES, tried)
    assert {each["word"] for each in answers} == {"Runs", "Fails"}
    for sizes, answer in zip(tried, answers, strict=True):
        runs = all(evaluate(each["expression"], sizes, report["definitions"]) for each in report["conditions"])
        assert (answer["word"], answer["broken"]) == ("Runs" if runs else "Fails", not runs), sizes
        assert (answer["failure"] is None) == runs
        if runs:
            assert answer["shapes"] == [
                str([evaluate(dim, sizes, report["definitions"]) for dim in shape]) for shape in shapes
            ]


def test_the_page_rounds_float16_as_numpy_does(open_report):
    body = "s = Shape(x) h = Cast<to=10>(s) r = Sqrt(h) q = Div(h, r) p = Add(q, h) m = Cast<to=7>(p)"
    proto = model("float[A] x", f"{body} y = ConstantOfShape(m)")
    sizes = [*range(1, 65000, 499), *range(2040, 2060)]
    answers = open_report(proto).evaluate(TRY_SIZES, [{"A": size} for size in sizes])
    halves = np.float16(sizes)
    assert [each["shapes"][-1] for each in answers] == [f"[{int(n)}]" for n in halves / np.sqrt(halves) + halves]


@pytest.mark.parametrize(
    "name, a, b", [("periodic", 100, 64), ("periodic", 3, 8), ("periodic", 16, 9999), ("arithmetic", 10, 19)]
)
def test_a_refused_size_gets_the_node_the_words_and_the_nearest_sizes_of_a_pinned_check(open_report, name, a, b):
    (finding,) = onnxfit.check(MODELS[name], dims={"A": a, "B": b}).to_dict()["findings"]
    (answer,) = open_report(MODELS[name]).evaluate(TRY_SIZES, [{"A": a, "B": b}])
    assert answer["node"].startswith(f"at {finding['node']} ") and answer["failure"] == finding["message"]
    assert [text.split()[-1] for text in answer["nearest"]] == [w for w in finding["help"].split() if w.isdigit()]
    assert answer["shapes"][-1] == "not reached" != answer["shapes"][1]


def test_a_pinned_report_opens_at_its_size_with_the_trace(open_report):
    page = open_report(pyramid(), "--shape", "1,1,100,64", status=1)
    assert page.inner_text("#verdict") == "error it does not run at image = [1, 1, 100, 64]"
    assert typed(page) == [1, 100, 64]
    chains = [each.locator("b").all_inner_texts() for each in page.locator("#trace ol").all()]
    assert chains == [["100", "50", "25", "13", "26"], ["100", "50", "25"]]
    page.get_by_role("button", name="104").press("Enter")
    assert page.inner_text("#answer") == "Runs image = [1, 1, 104, 64]"
    assert page.evaluate("document.activeElement.name") == "height"
    assert "checked at image = [1, 1, 100, 64]" in page.inner_text("#findings")


def test_a_model_that_runs_at_no_size_shows_its_trace(open_report):
    page = open_report(model("float[2] p, float[3] q", "y = Add(p, q)"), status=1)
    assert "2 and 3 differ" in page.inner_text("#trace") and not page.locator("#boxes").count()


def test_what_could_not_be_judged_is_never_said_to_run(open_report):
    page = open_report(model("float[1,1,W] x, float[1,1,3] w", "a = Conv(x, w) y = mine.Odd(a)", mine=1))
    assert [each["word"] for each in page.evaluate(TRY_SIZES, [{"W": 2}, {"W": 3}])] == ["Fails", "Unknown"]


def test_a_size_that_tracing_made_wrong_is_never_said_to_run(open_report):
    page = open_report(model("float[batch,3] x", "y = Gather(x, first)", constants="int64 first = {0}"))
    assert [answer["word"] for answer in page.evaluate(TRY_SIZES, [{"batch": 1}, {"batch": 2}])] == ["Runs", "Frozen"]


def test_a_box_takes_only_sizes(open_report):
    texts = ["", "1,02", "-8", "8.5", "1e30", "0x10", "016"]
    answers = open_report(pyramid()).evaluate(TRY_SIZES, [{"height": text} for text in texts])
    assert [each["word"] for each in answers] == ["No size"] * 6 + ["Runs"]


def test_the_map_is_green_where_a_click_runs_and_follows_the_keys(open_report):
    page = open_report(
        model("float[1,H,W] x", "f = Flatten <axis=0> (x) y, i = TopK(f, k)", constants="int64[1] k = {200}")
    )
    cells = page.evaluate("""async () => {
        await new Promise(requestAnimationFrame);
        const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
        const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const seen = new Set();
        for (let x = 70; x < box.width - 20; x += 41) for (let y = 50; y < box.height - 10; y += 41) {
            canvas.dispatchEvent(new MouseEvent("click", { clientX: box.x + x, clientY: box.y + y }));
            const colour = data.subarray(4 * (y * width + x)).slice(0, 3).join();
            seen.add(colour + document.querySelector("#answer b").textContent);
        }
        return [...seen];
    }""")
    assert {each for each in cells if each.startswith("11,138,95")} == {"11,138,95Runs"}
    assert "214,221,230Fails" in cells
    page.evaluate(TRY_SIZES, [{"H": 10, "W": 20}])
    page.press("canvas", "ArrowLeft")
    assert (typed(page), page.inner_text("#answer b")) == ([10, 19], "Fails")
    page.press("canvas", "ArrowDown")
    assert (typed(page), page.inner_text("#answer b")) == ([11, 19], "Runs")


def test_one_dim_gets_a_strip_and_three_get_a_choice_of_axes(open_report):
    page = open_report(model("float[N,1,W] x, float[1,1,3] w", "y = Conv(x, w)"))
    page.press("canvas", "ArrowRight")
    assert page.locator(".strip").count() and typed(page) == [1, 17] and not page.is_visible("#across")
    page = open_report(model("float[1,1,D,H,W] x, float[1,1,3,3,3] w", "y = Conv(x, w)"))
    page.select_option("#across", "H")
    page.press("canvas", "ArrowDown")
    assert page.input_value("#down") == "D" and typed(page) == [17, 16, 16]


def test_ten_thousand_tensors_are_filtered_without_filling_the_page(open_report):
    page = open_report(model("float[N] t0", " ".join(f"t{step + 1} = Relu(t{step})" for step in range(9999))))
    rows = page.locator("#tensors tbody tr")
    assert (page.inner_text("#tensor-count"), rows.count()) == ("10,000 in all", 50)
    page.click("#more")
    assert rows.count() == 100
    page.fill("#filter", " RELU t999 ")
    assert (page.inner_text("#tensor-count"), rows.count(), page.is_visible("#more")) == ("11 of 10,000", 11, False)


def test_sampling_nodes_are_grouped_by_their_meaning(open_report):
    body = """
        a = Resize <nearest_mode="floor", coordinate_transformation_mode="asymmetric"> (x, , s)
        b = Resize <nearest_mode="floor", coordinate_transformation_mode="asymmetric"> (a, , s)
        c = Resize <mode="cubic", cubic_coeff_a=-0.5> (b, , s)
        d = GridSample <mode="linear", padding_mode="border"> (c, grid)
        y = com.microsoft.GridSample <mode="nearest"> (d, grid)"""
    proto = model(
        "float[1,1,H,W] x, float[1,4,4,2] grid", body, 20, constants="float[4] s = {1,1,2,2}", com_microsoft=1
    )
    rows = open_report(proto).locator("#sampling tbody tr").all()
    nearest, cubic, grid, foreign = (
        [" ".join(text.split()) for text in row.locator("td").all_inner_texts()] for row in rows
    )
    assert nearest[:2] == ["Resize Resize#0 Resize#1", "interpolate(input, scale_factor=(2.0, 2.0), mode='nearest')"]
    assert nearest[2].startswith("IResizeLayer resize_mode = kNEAREST coordinate_transformation = kASYMMETRIC")
    assert cubic[1].startswith("closest to interpolate(input, scale_factor=") and "cubic_coeff_a is -0.5" in cubic[1]
    assert "sample_mode = kCLAMP" in grid[2] and "misreads" in grid[2]
    assert foreign[1] == "grid_sample(input, grid, mode='nearest')" and "onnxfit convert" in foreign[2]


def test_names_that_hold_markup_stay_text(open_report):
    markup = "</script><!--<b id='bold'>\"{{ 7 * 7 }} &amp; 高さ"
    proto = onnx.compose.add_prefix(pyramid(), markup)
    proto.graph.input[0].type.tensor_type.shape.dim[2].dim_param = markup
    page = open_report(proto, "--shape", "1,1,100,64", status=1)
    assert not page.locator("#bold").count()
    for part in ("header", "#findings", "#answer", "#rules", "#trace", "#sampling", "#tensors"):
        assert markup in page.text_content(part), part


def test_the_page_fits_a_narrow_screen(open_report):
    page = open_report(onnx.compose.add_prefix(pyramid(), "a_long_name_" * 12), "--shape", "1,1,100,64", status=1)
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def paste(page, dim, text):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    page.press(f"[name={dim}]", "Control+V")


def test_a_pasted_or_typed_shape_fills_the_boxes(open_report):
    page = open_report(pyramid())
    for dim, text, sizes in [
        ("batch", "1x1x1080x1920", [1, 1080, 1920]),
        ("width", "torch.Size([2, 1, 64, 32])", [2, 64, 32]),
        ("width", "image:3x1x8x8", [3, 8, 8]),
        ("height", "720 x 1280", [3, 720, 1280]),
        ("width", "(48, 96)", [3, 48, 96]),
    ]:
        paste(page, dim, text)
        assert typed(page) == sizes
    paste(page, "height", "1x3x1080x1920")
    assert page.inner_text("#answer").startswith("No size") and "[batch, 1, height, width]" in page.inner_text(
        "#answer"
    )
    page.fill("[name=height]", "4x1x16x24")
    page.keyboard.press("Enter")
    assert page.inner_text("#answer") == "Runs image = [4, 1, 16, 24]"


def test_typed_digits_may_be_grouped_and_a_typed_shape_fills_the_boxes_from_any_of_them(open_report):
    page = open_report(pyramid())
    for dim, text, shape in [
        ("height", "1,024", None),
        ("width", "1,920", [1, 1, 1024, 1920]),
        ("width", "16 000", [1, 1, 1024, 16000]),
        ("height", "1,080x1,920", [1, 1, 1080, 1920]),
        ("batch", "720x1280", [1, 1, 720, 1280]),
        ("height", "480,640", [1, 1, 480, 640]),
    ]:
        page.press(f"[name={dim}]", "Control+A")
        page.keyboard.type(f"{text}\n")
        assert shape is None or page.inner_text("#answer") == f"Runs image = {shape}"
    page = open_report(model("float[batch,samples] x", "y = Relu(x)"))
    page.fill("[name=samples]", "220,500")
    page.keyboard.press("Enter")
    assert page.inner_text("#answer") == "Runs x = [1, 220500]"


def test_a_box_ignores_the_wheel_clears_when_invalid_and_outlasts_a_reload(open_report):
    page = open_report(pyramid(), "--cost")
    page.fill("[name=height]", "99")
    page.hover("[name=height]")
    page.mouse.wheel(0, -100)
    page.press("[name=height]", "ArrowUp")
    playwright.expect(page).to_have_url(re.compile("height=100"))
    page.reload()
    assert typed(page)[1] == 100 and page.is_visible("#trace")
    (answer,) = page.evaluate(TRY_SIZES, [{"height": ""}])
    assert not (answer["failure"] or answer["broken"] or any(answer["shapes"]) or page.is_visible("#cost-figures"))


def test_on_paper_the_parts_follow_each_other(open_report):
    page = open_report(pyramid(), "--shape", "1,1,100,64", status=1)
    page.emulate_media(media="print", color_scheme="dark")
    boxes = [page.locator(part).bounding_box() for part in ("#answer", "#picture", "#rules", "#trace", "#tensors")]
    assert all(above["y"] + above["height"] <= below["y"] for above, below in itertools.pairwise(boxes))
    style = page.evaluate("""() => {
        const { display, color } = getComputedStyle(document.querySelector(".explorer"));
        return [display, color];
    }""")
    assert style == ["block", "rgb(26, 32, 41)"]  # a grid's rows overlap where a page ends


STEERED = model(
    "float[1,1,N] x, int64 sr, float[1,1,9] long, float[1,1,5] short",
    """test = Equal(sr, rate) y = If(test) <then_branch = yes () => (float[] a) { a = Conv(x, long) },
        else_branch = no () => (float[] b) { b = Conv(x, short) }>""",
    constants="int64 rate = {16000}",
)


def test_each_case_judges_the_typed_size(open_report):
    page = open_report(STEERED, "--cost")
    assert "branches on sr" in page.inner_text("#cases")
    answers = page.evaluate(TRY_SIZES, [{"N": n} for n in (4, 9, 8)])
    assert [answer["cases"] for answer in answers] == [["Fails", "Fails"], ["Runs", "Runs"], ["Fails", "Runs"]]
    assert (answers[-1]["word"], answers[-1]["nearest"]) == ("Fails", ["N = 9"])
    page.get_by_label("for sr != 16000").check()
    assert page.inner_text("#answer").startswith("Runs for sr != 16000") and page.inner_text("#macs") == "20"
    assert "N >= 5" in page.inner_text("#rules") and "N >= 9" not in page.inner_text("#rules")


def test_the_address_keeps_the_case(open_report):
    page = open_report(STEERED)
    page.fill("[name=N]", "8")
    for label, word in [("for sr == 16000", "Fails"), ("for sr != 16000", "Runs"), ("for sr == 16000", "Fails")]:
        page.get_by_label(label).check()
        page.wait_for_function("(label) => [...new URLSearchParams(location.hash).values()].includes(label)", arg=label)
        page.reload()
        assert page.inner_text("#answer").startswith(f"{word} {label}") and page.get_by_label(label).is_checked()


def test_a_size_that_one_branch_refuses_gets_the_cases(open_report, tmp_path):
    proto = model(
        "float[1,1,N] x, int64 sr, float[1,1,9] long, float[1,1,5] short, float[1,1,1] next",
        """test = Equal(sr, rate) y = If(test) <
            then_branch = yes () => (float[] b) { a = Conv(x, long) b = Conv(a, next) },
            else_branch = no () => (float[] c) { c = Conv(x, short) }>""",
        constants="int64 rate = {16000}",
    )
    text = onnxfit_command("check", saved(proto, tmp_path), "--dim", "N=8").stdout
    assert "conditional: whether it runs at this size depends on 'sr'" in text and "undecided" not in text
    assert "otherwise: it runs at this size" in text and "--value sr=" in text
    header = open_report(proto, "--dim", "N=8").inner_text("header")
    assert "for sr == 16000: it does not run at N = 8" in header and "--value sr=" in header


def test_the_table_has_the_tensors_in_branches_and_the_weights(open_report):
    page = open_report(STEERED, "--dim", "N=20")
    for query, cells in [
        ("then_branch", ["a", "[1, 1, 12]"]),
        ("else_branch", ["b", "branch not taken"]),
        ("weight", ["rate", "[]"]),
    ]:
        page.fill("#filter", query)
        assert page.locator("#tensors .name code, #tensors .sized").all_inner_texts() == cells


CACHED = model(
    "float[S] new, float[P] past, float[T] mask, float[64] table",
    """all = Concat <axis=0> (new, past) n = Shape(all) top, i = TopK(table, n)
    rows = Unsqueeze(all, zero) masks = Unsqueeze(mask, zero) y = Concat <axis=0> (rows, masks)""",
    constants="int64[1] zero = {0}",
)


@pytest.mark.parametrize(
    "proto, arguments, status, word",
    [
        (model("float[N] x", "y = Relu(x)"), ["--dim", f"N={2**31}"], 0, "Runs"),
        (pyramid(), ["--shape", "1,3,64,64"], 1, "Fails"),
        (model("float[N] p, float[N] q", "y = Add(p, q)"), ["--shape", "p=2", "--shape", "q=3"], 1, "Fails"),
    ],
)
def test_a_size_that_fits_no_box_gets_the_checks_own_answer(open_report, proto, arguments, status, word):
    page = open_report(proto, *arguments, status=status)
    assert page.inner_text("#answer b") == word and not page.is_visible("#trace")


def test_a_model_that_does_not_load_is_never_said_to_run(open_report):
    assert open_report(model("float[N] p, int64[N] q", "y = Add(p, q)"), status=1).inner_text("#answer b") == "Fails"


def test_a_trace_names_each_input_behind_a_dim(open_report):
    page = open_report(CACHED)
    page.evaluate(TRY_SIZES, [{"S": 1, "P": 100, "T": 101}])
    sources = [" ".join(text.split()) for text in page.locator("#trace .sources > ol").all_text_contents()]
    assert sources == ["1axis 0 ofnew", "100axis 0 ofpast"]


def framed(period):
    return model("float[N] x", "y = Reshape(x, frames)", constants=f"int64[2] frames = {{-1, {period}}}")


@pytest.mark.parametrize(
    "proto, sizes, first",
    [
        (pyramid(), {"height": 103, "width": 97}, ["height = 104, width = 96"]),
        (CACHED, {"S": 1, "P": 100, "T": 101}, ["P = 63, T = 64"]),
        (framed(16000), {"N": 40000}, ["N = 32000", "N = 48000"]),
        (framed(44100), {"N": 100000}, ["N = 88200", "N = 132300"]),
    ],
)
def test_every_offer_runs(open_report, proto, sizes, first):
    page = open_report(proto)
    (answer,) = page.evaluate(TRY_SIZES, [sizes])
    assert answer["nearest"][: len(first)] == first
    for text in answer["nearest"]:
        offer = {dim: int(size) for dim, size in (part.split(" = ") for part in text.split(", "))}
        assert onnxfit.check(proto, dims=sizes | offer).verdict == "ok"


def test_the_page_leads_with_the_plain_rules_and_offers_sizes_that_meet_them(open_report):
    body = """patches = Conv <strides=[4,4]> (x, w) whole = Resize(patches, , four)
        a = Flatten <axis=0> (whole) b = Flatten <axis=0> (x) y = Concat <axis=0> (a, b)"""
    proto = model("float[N,1,H,W] x, float[1,1,4,4] w", body, constants="float[4] four = {1, 1, 4, 4}")
    page = open_report(proto)
    assert [text[:10] for text in page.locator(".needs li").all_inner_texts()] == ["H % 4 == 0", "W % 4 == 0"]
    (answer,) = page.evaluate(TRY_SIZES, [{"H": 101, "W": 103}])
    assert answer["nearest"][0] == "H = 100, W = 104"
    assert page.locator("#rules .mark").all_inner_texts() == ["fails", "fails"]


CLICK_NEAR_GREEN = """async () => {
    await new Promise(requestAnimationFrame);
    const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data, width } = copy.getImageData(0, 0, canvas.width, canvas.height);
    const green = [];
    for (let pixel = 0; pixel < data.length / 4; pixel++)
        if (data[4 * pixel] === 11 && data[4 * pixel + 1] === 138) green.push(pixel);
    return [0.1, 0.3, 0.5, 0.7, 0.9].flatMap((share) => {
        const pixel = green[Math.floor(share * green.length)];
        const [clientX, clientY] = [box.x + (pixel % width) + 2, box.y + Math.floor(pixel / width) - 2];
        return green.length && canvas.dispatchEvent(new MouseEvent("click", { clientX, clientY }))
            ? document.querySelector("#answer b").textContent : [];
    });
}"""


def test_a_click_snaps_to_a_small_green_cell(open_report):
    page = open_report(pyramid(5))
    for _ in range(2):
        assert page.evaluate(CLICK_NEAR_GREEN) == ["Runs"] * 5
        page.click("#zoom-out")


def test_the_map_moves_a_hidden_dim_that_is_the_cause(open_report):
    page = open_report(model("float[1,1,D,H,W] x, float[1,1,3,3,3] w", "y = Conv(x, w)"), "--dim", "D=2", status=1)
    playwright.expect(page.locator("#moved")).to_have_text("Nothing here runs at D = 2. The map is for D = 3.")
    assert page.evaluate(CLICK_NEAR_GREEN) == ["Runs"] * 5 and typed(page)[0] == 3


def test_the_filter_puts_an_exact_name_first_and_reads_the_typed_size(open_report):
    proto = model("float[N,3] input", "out_a = Relu(input) out_b = Transpose(out_a) out = Relu(out_b)")
    page = open_report(proto, "--dim", "N=5")
    page.fill("[name=N]", "77")
    for query, names in [("out", ["out", "out_a", "out_b"]), ("[77,3]", ["input", "out_a"]), ("relu 3x77", ["out"])]:
        page.fill("#filter", query)
        assert page.locator("#tensors .name code").all_inner_texts() == names


def test_the_cost_follows_the_typed_size_and_is_drawn_as_a_curve(open_report):
    proto = model("float[N,N] x", "a = MatMul(x, x) y = Det(a)")
    assert not open_report(proto).locator("#cost").count()
    page = open_report(proto, "--cost")
    page.fill("[name=N]", "120")
    assert (page.inner_text("#macs"), page.inner_text("#peak")) == ("at least 1.73 M", "115 kB")
    assert "Det not counted onnxfit has no cost formula for it" in " ".join(page.inner_text("#operators").split())
    points = [map(float, point.split(",")) for point in page.get_attribute(".curve .line", "points").split()]
    assert len(points) > 20 and all(100 - y == pytest.approx(x**3 / 100**2) for x, y in points)


ATTENDING = model(
    "float[S,4] new, float[P,4] past",
    "all = Concat <axis=0> (past, new) keys = Transpose(all) y = MatMul(new, keys) z, i = TopK(y, k)",
    constants="int64[1] k = {3}",
)
SELECTING = model(
    "float[N,N] x, float[N] scores",
    """a = MatMul(x, x) found = NonZero(scores) rows = Squeeze(found, zero) kept = Gather(a, rows)
    all = Concat <axis=0> (kept, x) y = MatMul(all, x)""",
    constants="int64[1] zero = {0}",
)


@pytest.mark.parametrize("proto, sizes", [(ATTENDING, {"S": 50, "P": 0}), (SELECTING, {"N": 40})])
def test_the_page_and_the_command_give_one_cost(open_report, tmp_path, proto, sizes):
    page = open_report(proto, "--cost")
    page.evaluate(TRY_SIZES, [sizes])
    pins = [f"--dim={dim}={size}" for dim, size in sizes.items()]
    text = " ".join(onnxfit_command("check", saved(proto, tmp_path), "--cost", *pins).stdout.split())
    macs, operators, peak = (" ".join(page.inner_text(part).split()) for part in ("#macs", "#operators", "#peak"))
    assert f"multiply-adds {macs} {operators} weights" in text and f"peak live tensors {peak}" in text


def test_a_size_of_0_is_judged_for_a_cache_and_for_a_dim_that_was_asked_for(open_report):
    answers = open_report(ATTENDING).evaluate(TRY_SIZES, [{"P": 0, "S": 3}, {"S": 2}, {"P": 1}])
    assert [answer["word"] for answer in answers] == ["Runs", "Fails", "Runs"] and "S = 3" in answers[1]["nearest"]
    (answer,) = open_report(pyramid()).evaluate(TRY_SIZES, [{"batch": 0}])
    assert answer["word"] == "Unknown" and "--dim batch=0" in answer["node"]
    page = open_report(pyramid(), "--dim", "batch=0", "--cost")
    assert (typed(page)[0], page.inner_text("#answer b"), page.inner_text("#macs")) == (0, "Runs", "0")


def colours(page):
    """Whether the picture has sizes that run, and sizes that fail."""
    return page.evaluate("""async () => {
        await new Promise(requestAnimationFrame);
        const canvas = document.querySelector("canvas");
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const pixels = new Set(new Uint32Array(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer));
        return [pixels.has(0xff5f8a0b), pixels.has(0xffe6ddd6) || pixels.has(0xfff7f5f3)];
    }""")


def test_the_map_moves_to_where_sizes_run(open_report):
    page = open_report(CACHED)
    page.evaluate(TRY_SIZES, [{"S": 1, "P": 2047, "T": 2048}])
    assert colours(page) == [True, True] and "P = 2047, which is off the map" in page.inner_text("#moved")
    assert page.evaluate(CLICK_NEAR_GREEN)[0] == "Runs"


@pytest.mark.parametrize("inputs", ["float[1,1,W] x, float[1,1,400] w", "float[1,1,H,W] x, float[1,1,400,400] w"])
def test_the_picture_widens_to_a_far_boundary(open_report, inputs):
    page = open_report(model(inputs, "y = Conv(x, w)"))
    page.evaluate(TRY_SIZES, [{"H": 16000, "W": 16000}])
    assert colours(page) == [True, True]
    page.click("#zoom-in")
    page.click("#zoom-in")
    assert colours(page) == [True, False]
    page.click("#zoom-out")
    page.click("#zoom-out")
    assert colours(page) == [True, True] and page.evaluate(CLICK_NEAR_GREEN) == ["Runs"] * 5


def test_nothing_is_cut_without_a_word_on_a_phone_or_on_paper(open_report):
    inputs = ", ".join(f"float[N,N] x{place}" for place in range(60))
    page = open_report(model(inputs, "y = MatMul(x0, x1)"), "--cost")
    page.set_viewport_size({"width": 360, "height": 600})
    assert page.locator("#cost th:visible").all_inner_texts() == ["By operator", "Heaviest nodes"]
    assert "55 more" in page.inner_text("header") and "x59" not in page.inner_text("header")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert "x59" in page.inner_text("header")
    assert page.eval_on_selector(".signature", "(part) => part.scrollHeight <= part.clientHeight")
    page.emulate_media(media="print")
    assert page.inner_text("#cut").strip() == "These are the first 50 of 61."
