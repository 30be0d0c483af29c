"""What onnxruntime demands of a model before it runs any of it, judged without onnxruntime."""

from __future__ import annotations

from pathlib import Path

from shapeinf.collector import collector_paused
from shapeinf.inference import Inference
from shapeinf.loading import machine_learning, optimiser, running, settings, windows  # noqa: F401  (for their demands)
from shapeinf.loading.declarations import false_declarations
from shapeinf.loading.forms import Form
from shapeinf.loading.header import malformed_call, malformed_header
from shapeinf.loading.kernels import missing_kernels
from shapeinf.loading.operators import malformed_nodes
from shapeinf.loading.problem import Problem, ProblemKind
from shapeinf.loading.subgraphs import malformed_subgraph
from shapeinf.loading.weights import damaged_weights

__all__ = ["Problem", "ProblemKind", "load_problems"]


@collector_paused()
def load_problems(inference: Inference, folder: Path | None = None) -> list[Problem]:
    """Why onnxruntime would not load the model. Branches that are never taken count: it loads them too.

    `folder` is where weights files are looked for. One that is absent is no problem.
    """
    forms = {site: Form.of(site) for site in inference.sites()}
    problems = list(malformed_nodes(forms))
    faulty = {problem.node for problem in problems}
    for body in inference.graph.walk():
        problems += (problem for problem in false_declarations(body) if problem.node not in faulty)
        problems += malformed_subgraph(body)
        problems += malformed_call(body)
    problems += malformed_header(inference.model)
    problems += damaged_weights(inference.graph, folder)
    problems += missing_kernels({site: form for site, form in forms.items() if site.node not in faulty})
    return problems
