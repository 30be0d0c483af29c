import pytest

import shapeinf
from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model, run

KERNEL = "kernel_params=[1.0,1.0,1.0]"
TREE = """nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[1,7,0], nodes_values=[0.5,0.0,0.0],
          nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0]"""


def floats(count):
    return [1.0] * count


def classical(signature, node, outputs="y", version=3):
    return model(signature, f"{outputs} = ai.onnx.ml.{node}", ai_onnx_ml=version)


@pytest.mark.parametrize("shape", ["N,F", "F"])
@pytest.mark.parametrize(
    "node",
    [
        "Binarizer(x)",
        "Normalizer(x)",
        "Imputer <imputed_value_floats=[1.0,2.0]> (x)",
        "Scaler <scale=[1.0,2.0], offset=[1.0,2.0]> (x)",
        "Scaler <scale=[1.0], offset=[1.0]> (x)",
        "OneHotEncoder <cats_int64s=[1,2,3]> (x)",
        'LabelEncoder <keys_floats=[1.0], values_strings=["a"]> (x)',
        "ZipMap <classlabels_int64s=[0,1]> (x)",
        f"LinearRegressor <targets=2, coefficients={floats(4)}> (x)",
        f"SVMRegressor <n_supports=1, coefficients=[1.0], support_vectors={floats(2)}, rho=[1.0], {KERNEL}> (x)",
        f"SVMRegressor <coefficients={floats(3)}, rho=[1.0], {KERNEL}> (x)",
    ],
)
def test_features_and_regressors(node, shape):
    agrees_with_onnxruntime(classical(f"float[{shape}] x", node), range(4))


@pytest.mark.parametrize("shape", ["N,F", "F"])
@pytest.mark.parametrize(
    "node",
    [
        f"LinearClassifier <coefficients={floats(2)}, intercepts=[1.0], classlabels_ints=[0,1]>",
        f'LinearClassifier <coefficients={floats(6)}, intercepts={floats(3)}, classlabels_strings=["a","b","c"]>',
        f"SVMClassifier <coefficients={floats(6)}, rho=[1.0], classlabels_ints=[0,1,2], {KERNEL}>",
        *(
            f"""SVMClassifier <vectors_per_class={[1] * n}, support_vectors={floats(2 * n)}, {KERNEL},
                coefficients={floats(n * (n - 1))}, rho={floats(pairs)}, classlabels_ints={list(range(n))}{more}>"""
            for n, pairs in [(2, 1), (4, 6)]
            for more in ["", f", prob_a={floats(pairs)}, prob_b={floats(pairs)}"]
        ),
    ],
)
def test_classifiers(node, shape):
    agrees_with_onnxruntime(classical(f"float[{shape}] x", f"{node} (x)", "labels, scores"), range(4))


def test_trees():
    leaves = "@_treeids=[0,0], @_nodeids=[1,2], @_ids=[0,0], @_weights=[1.0,2.0]"
    regressor = f"TreeEnsembleRegressor <{TREE}, n_targets=3, {leaves.replace('@', 'target')}> (x)"
    agrees_with_onnxruntime(classical("float[N,F] x", regressor), range(4))
    classifier = f'TreeEnsembleClassifier <{TREE}, classlabels_strings=["a","b"], {leaves.replace("@", "class")}> (x)'
    agrees_with_onnxruntime(classical("float[N,F] x", classifier, "labels, scores"), range(4))


@pytest.mark.parametrize("shape", ["N,F", "F", "2,N,F"])
def test_feature_extraction(shape):
    body = "i = Shape(p) y = ai.onnx.ml.ArrayFeatureExtractor(x, i)"
    agrees_with_onnxruntime(model(f"float[{shape}] x, float[A,1] p", body, ai_onnx_ml=3), range(4))


def test_joined_features():
    proto = classical("float[N,F] x, float[M,2] z", "FeatureVectorizer <inputdimensions=[2,3]> (x, z)")
    agrees_with_onnxruntime(proto, range(1, 4))


def test_tree_ensemble():
    node = """TreeEnsemble <n_targets=2, tree_roots=[0], nodes_featureids=[2], nodes_modes=uint8[1] {0},
        nodes_splits=float[1] {0.5}, nodes_truenodeids=[0], nodes_trueleafs=[1], nodes_falsenodeids=[1],
        nodes_falseleafs=[1], leaf_targetids=[0,1], leaf_weights=float[2] {1, 2}> (x)"""
    agrees_with_onnxruntime(classical("float[N,F] x", node, version=5), range(5))


@pytest.mark.parametrize(
    "node", ["DictVectorizer <int64_vocabulary=[1,2,3]> (x)", 'CastMap <map_form="SPARSE", max_map=3> (x)']
)
def test_maps_become_one_row(node):
    proto = model("map(int64, float) x => float[] y", f"y = ai.onnx.ml.{node}", ai_onnx_ml=3)
    (row,) = run(proto, x={1: 0.5})
    assert shapeinf.infer(proto).shapes["y"].static == row.shape


def test_category_mapper():
    agrees_with_onnxruntime(classical("int64[N] x", 'CategoryMapper <cats_int64s=[1], cats_strings=["a"]> (x)'))
