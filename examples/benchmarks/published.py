"""The mean accuracies reported by Charoenphakdee and Sugiyama (SDM 2019, poster and slides).

The training prior is 0.7 and the test prior 0.3. Rows are by the prior that the learner was told.
"""

METHODS = ["u/p-uLSIF", "p/u-uLSIF", "DH-Lin", "DH-Ker", "Sq-Lin", "Sq-Ker"]
MEANS = {
    ("0.3", "banana"): [83.0, 86.4, 70.2, 78.3, 70.0, 83.4],
    ("0.3", "ijcnn1"): [70.8, 74.2, 70.0, 69.8, 71.5, 69.2],
    ("0.3", "mnist"): [79.3, 81.7, 74.0, 82.4, 52.3, 83.4],
    ("0.3", "susy"): [74.3, 76.0, 72.7, 70.0, 75.5, 74.7],
    ("0.3", "cod-rna"): [82.1, 82.8, 87.3, 77.3, 85.2, 80.2],
    ("0.3", "magic"): [71.5, 75.8, 72.7, 70.8, 75.0, 72.9],
    ("0.5", "banana"): [84.7, 88.7, 54.9, 81.7, 53.6, 83.8],
    ("0.5", "ijcnn1"): [64.9, 66.6, 60.4, 51.6, 62.2, 48.2],
    ("0.5", "mnist"): [81.9, 84.1, 72.5, 82.5, 52.9, 81.9],
    ("0.5", "susy"): [75.9, 77.0, 67.5, 75.5, 71.6, 72.8],
    ("0.5", "cod-rna"): [85.3, 85.4, 86.2, 80.1, 86.5, 81.2],
    ("0.5", "magic"): [67.6, 73.6, 72.6, 62.4, 71.8, 68.9],
    ("0.7", "banana"): [80.6, 82.1, 31.8, 48.9, 30.0, 69.9],
    ("0.7", "ijcnn1"): [35.2, 42.4, 30.0, 30.0, 32.4, 30.9],
    ("0.7", "mnist"): [79.9, 72.6, 71.1, 64.8, 64.0, 74.2],
    ("0.7", "susy"): [35.6, 44.2, 30.0, 30.0, 42.0, 36.8],
    ("0.7", "cod-rna"): [77.7, 77.8, 79.6, 67.8, 78.2, 68.3],
    ("0.7", "magic"): [51.6, 60.3, 56.2, 32.8, 58.7, 50.1],
}


def published(told, name, method):
    """Return the published mean in brackets, or nothing if there is none."""
    row = MEANS.get((told, name.removesuffix("8")))
    return f"[{row[METHODS.index(method.split()[0])]}]" if row else ""


def best_published(name):
    return max(MEANS["0.3", name.removesuffix("8")])
