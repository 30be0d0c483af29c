"""trtexec profiles, checked and printed."""

import pytest

from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model
from tests.support.networks import pyramid
from tests.support.tensorrt import FIXED, builds_with, in_release

TWO_INPUTS = model("float[N,3] p, float[N,3] q, float[3] bias", "a = Add(p, q) y = Add(a, bias)")
UNKNOWN = model("float[N,3] x", "y = mine.Odd(x)", mine=1)
RESIZED = model(
    "float[1,3,H,W] x, int64[2] size => float[1,3,?,?] y",
    "s = Concat <axis=0> (nc, size) y = Resize(x, , , s)",
    constants="int64[2] nc = {1, 3}",
)
RESHAPED = model("float[5,7] x, int64[2] s => float[?,?] y", "y = Reshape(x, s)")
SORTED = model("float[1,1,H,W] x => float[1,?] y", "f = Flatten(x) n = Shape <start=1> (f) y, i = TopK(f, n)")


def test_a_profile_covers_every_dynamic_input_and_no_other(tmp_path):
    path = saved(TWO_INPUTS, tmp_path)
    flags = onnxfit_command("check", path, "--print-profile").stdout.split()
    assert flags[2] == "--maxShapes=p:4x3,q:4x3"
    assert "profile is valid" in onnxfit_command("check", path, *flags, "--dim", "N=1..4").stderr
    assert "every size of 'q'" in onnxfit_command("check", path, "--maxShapes=p:4x3", status=2).stderr


def test_a_static_model_needs_no_profile(tmp_path):
    path = saved(model("float[2] x", "y = Relu(x)"), tmp_path)
    assert "needs no profile" in onnxfit_command("check", path, "--print-profile", status=1).stderr


def test_a_profile_that_cannot_be_judged_is_not_called_valid(tmp_path):
    path = saved(UNKNOWN, tmp_path)
    printed = onnxfit_command("check", path, "--print-profile")
    assert "may not run: there is no shape rule for mine::Odd" in printed.stderr
    assert "could not be checked" in onnxfit_command("check", path, *printed.stdout.split()).stderr


def test_print_profile_refuses_the_options_that_it_would_ignore(tmp_path):
    path = saved(TWO_INPUTS, tmp_path)
    assert (
        "combined only with"
        in onnxfit_command("check", path, "--print-profile", "-o", tmp_path / "out.onnx", status=2).stderr
    )


def test_a_profile_that_is_known_to_fail_is_not_printed(tmp_path):
    body = """y = If(flag) <then_branch = a () => (float[?] p) {p, i = TopK(x, many)},
                            else_branch = b () => (float[?] q) {q, j = TopK(x, few)}>"""
    path = saved(model("float[A] x, bool flag", body, constants="int64[1] many = {40}, int64[1] few = {30}"), tmp_path)
    refused = onnxfit_command("check", path, "--print-profile", status=1)
    assert refused.stdout == "" and "--value flag=" in refused.stderr
    assert onnxfit_command("check", path, "--print-profile", "--value", "flag=true").stdout.startswith(
        "--minShapes=x:40 "
    )


def test_a_shape_input_is_printed_with_its_values(tmp_path):
    path = saved(RESIZED, tmp_path)
    given = onnxfit_command("check", path, "--print-profile", "--value", "size=64,48")
    assert given.stdout.count(",size:64x48") == 3 and not given.stderr
    chosen = onnxfit_command("check", path, "--print-profile")
    assert chosen.stdout.count(",size:16x16") == 3 and "choose them with --value size=" in chosen.stderr


def test_values_that_cannot_be_chosen_are_asked_for(tmp_path):
    path = saved(RESHAPED, tmp_path)
    assert "--value s=..." in onnxfit_command("check", path, "--print-profile", status=1).stderr
    flags = onnxfit_command("check", path, "--print-profile", "--value", "s=7,-1").stdout.split()
    assert flags[0] == "--minShapes=s:7x-1" and "profile is valid" in onnxfit_command("check", path, *flags).stderr


def test_the_entry_of_a_shape_input_is_read_as_its_values(tmp_path):
    path = saved(RESHAPED, tmp_path)
    assert "--maxShapes does not run" in onnxfit_command("check", path, "--maxShapes=s:6x6", status=1).stdout
    assert "its 2 values" in onnxfit_command("check", path, "--maxShapes=s:2", status=2).stderr
    assert "its 2 values" in onnxfit_command("check", path, "--maxShapes=x:5x7", status=2).stderr
    assert "whole numbers" in onnxfit_command("check", path, "--maxShapes=s:Hx7", status=2).stderr


def test_a_profile_keeps_within_the_limit_of_top_k(tmp_path):
    path = saved(SORTED, tmp_path)
    printed = onnxfit_command("check", path, "--print-profile", "--dim", "H=8..100", "--dim", "W=64")
    assert printed.stdout.endswith("--maxShapes=x:1x1x60x64\n")
    assert "ends at H = 60, because 100 does not build: k is 6400" in printed.stderr
    assert onnxfit_command("check", path, "--print-profile").stdout.endswith("--maxShapes=x:1x1x61x61\n")
    assert "no engine builds: k is 3904" in onnxfit_command("check", path, "--maxShapes=x:1x1x61x64", status=1).stderr
    assert "no engine builds" in onnxfit_command("check", path, "--print-profile", "--dim", "H=4000", status=1).stderr


@pytest.mark.parametrize(("proto", "options"), [(RESIZED, ()), (RESHAPED, ("--value", "s=7,5")), (SORTED, ())])
def test_tensorrt_builds_with_the_printed_profile(proto, options, tmp_path):
    flags = onnxfit_command("check", saved(proto, tmp_path), "--print-profile", *options).stdout.split()
    assert in_release(FIXED, builds_with, proto.SerializeToString(), flags)


def test_a_profile_keeps_a_dynamic_axis_from_being_squeezed(tmp_path):
    path = saved(proto := model("float[N,1,4] x => float[?,4] y", "y = Squeeze(x)"), tmp_path)
    flags = onnxfit_command("check", path, "--print-profile").stdout.split()
    assert flags[0] == "--minShapes=x:2x1x4" and in_release(FIXED, builds_with, proto.SerializeToString(), flags)
    assert "no engine builds" in onnxfit_command("check", path, "--print-profile", "--dim", "N=1", status=1).stderr
    assert not in_release(FIXED, builds_with, proto.SerializeToString(), ["--minShapes=x:1x1x4"] * 3)


def test_no_profile_is_printed_for_a_node_that_none_builds(tmp_path):
    path = saved(proto := model("float[N,L] x => float[N,L] y", "y = Hardmax(x)"), tmp_path)
    refused = onnxfit_command("check", path, "--print-profile", status=1)
    assert refused.stdout == "" and "convert --target tensorrt" in refused.stderr
    flags = onnxfit_command("check", path, "--print-profile", "--dim", "L=5").stdout.split()
    assert in_release(FIXED, builds_with, proto.SerializeToString(), flags)
    path = saved(model("float[1,C,4] x, float[2,C,3] w", "y = Conv(x, w)"), tmp_path)
    assert "filter" in onnxfit_command("check", path, "--print-profile", "--dim", "C=5", status=1).stderr


def test_no_profile_is_printed_for_an_operator_that_tensorrt_lacks(tmp_path):
    path = saved(model("float[N,3,3] x", "y = Det(x)"), tmp_path)
    refused = onnxfit_command("check", path, "--print-profile", status=1)
    assert refused.stdout == "" and "no engine builds: TensorRT has no Det" in refused.stderr


def counted_by_data(rest):
    body = f"m = ReduceMax<keepdims=0>(x)  n = Cast<to=7>(m)  r = Range(zero, n, one)  f = Cast<to=1>(r)  {rest}"
    return model("float[N,L] x => float[] y", body, constants="int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}")


@pytest.mark.parametrize(
    "rest",
    [
        "c = Unsqueeze(x, last)  l = Less(f, c)  y = Cast<to=1>(l)",
        "g = Gather<axis=1>(x, r)  s = Softmax(g)  y = ReduceSum(s, last)",
    ],
)
def test_a_length_from_data_gets_a_profile_where_that_builds(rest, tmp_path):
    printed = onnxfit_command("check", saved(proto := counted_by_data(rest), tmp_path), "--print-profile")
    assert in_release(FIXED, builds_with, proto.SerializeToString(), printed.stdout.split())


def test_a_length_from_data_gets_no_profile_elsewhere(tmp_path):
    rest = """c = Unsqueeze(x, last)  t = Mul(c, f)  s = Shape(t)  d = Gather(s, last)  e = Cast<to=1>(d)  k = Squeeze(e)
              a = Cast<to=1>(zero)  b = Cast<to=1>(one)  g = Range(a, k, b)  l = Less(g, c)  y = Cast<to=1>(l)"""
    path = saved(proto := counted_by_data(rest), tmp_path)
    refused = onnxfit_command("check", path, "--print-profile", status=1)
    assert refused.stdout == "" and "computed from data" in refused.stderr
    assert not in_release(
        FIXED, builds_with, proto.SerializeToString(), ["--minShapes=x:1x1", *["--maxShapes=x:4x64"] * 2]
    )


def test_branches_of_different_ranks_need_one_size_of_the_dim_that_selects(tmp_path):
    body = """s = Shape<start=1>(x)  is_one = Equal(s, one)
              t = If(is_one) <then_branch = a () => (float[N] p) {p = Squeeze(x, one)},
                              else_branch = b () => (float[N,L] q) {q = Identity(x)}>
              y = ReduceSum<keepdims=0>(t)"""
    path = saved(proto := model("float[N,L] x => float y", body, constants="int64[1] one = {1}"), tmp_path)
    assert "different ranks" in onnxfit_command("check", path, "--print-profile", status=1).stderr
    flags = ["--minShapes=x:1x2", "--optShapes=x:1x4", "--maxShapes=x:1x8"]
    assert not in_release(FIXED, builds_with, proto.SerializeToString(), flags)
    assert "different ranks" in onnxfit_command("check", path, "--print-profile", "--dim", "L=8", status=1).stderr
    flags = onnxfit_command("check", path, "--print-profile", "--dim", "L=1").stdout.split()
    assert in_release(FIXED, builds_with, proto.SerializeToString(), flags)


def doubled_if(test):
    body = f"""n = Shape<start=2>(x)  {test}
               y = If(c) <then_branch = a () => (float[B,N,?] p) {{p = Concat<axis=2>(x, x)}},
                          else_branch = b () => (float[B,N,L] q) {{q = Neg(x)}}>"""
    return model("float[B,N,L] x => float[B,N,?] y", body, constants="int64[1] one = {1}, int64[1] four = {4}")


def test_a_profile_keeps_to_one_branch_if_their_shapes_differ(tmp_path):
    path = saved(proto := doubled_if("c = Greater(n, four)"), tmp_path)
    printed = onnxfit_command("check", path, "--print-profile", "--dim", "B=2", "--dim", "N=1..4", "--dim", "L=1..64")
    least, *others = printed.stdout.split()
    assert least == "--minShapes=x:2x1x5" and "starts at L = 5, because 1 takes another branch" in printed.stderr
    assert in_release(FIXED, builds_with, proto.SerializeToString(), [least, *others])
    assert not in_release(FIXED, builds_with, proto.SerializeToString(), ["--minShapes=x:2x1x4", *others])


def test_a_branch_that_no_range_decides_needs_one_size(tmp_path):
    path = saved(proto := doubled_if("m = Mod(n, four)  c = Equal(m, one)"), tmp_path)
    assert "different dynamic shapes" in onnxfit_command("check", path, "--print-profile", status=1).stderr
    flags = onnxfit_command("check", path, "--print-profile", "--dim", "L=9").stdout.split()
    assert in_release(FIXED, builds_with, proto.SerializeToString(), flags)


@pytest.mark.parametrize("sides", ["Identity(size)", "Mul(two, size)", "Concat <axis=0> (size)"])
def test_sizes_that_are_fed_are_not_frozen(sides, tmp_path):
    def resized(batch):
        body = f"hw = {sides}  s = Concat <axis=0> (nc, hw)  y = Resize(x, , , s)"
        signature = f"float[{batch},3,H,W] x, int64[2] size => float[{batch},3,H,W] y"
        return saved(model(signature, body, constants="int64[2] nc = {1, 3}, int64 two = {2}"), tmp_path)

    options = ("--print-profile", "--value", "size=8,8")
    assert onnxfit_command("check", resized(1), *options).stderr == ""
    assert "tracing froze N," in onnxfit_command("check", resized("N"), *options).stderr


def test_a_requested_end_that_does_not_run_is_not_dropped_in_silence(tmp_path):
    path = saved(pyramid(4), tmp_path)
    printed = onnxfit_command("check", path, "--print-profile", "--dim", "height=64..1080", "--dim", "width=64..1920")
    assert printed.stdout.endswith("x1072x1920\n")
    first, second = printed.stderr.splitlines()
    assert first == "warning: the profile ends at height = 1072, because 1080 does not run" and "`onnxfit fit" in second
