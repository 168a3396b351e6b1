"""Can a Naive Bayes probability of malignancy be acted on, when a miss costs five false alarms?"""

from __future__ import annotations

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

from analyses.runner import Analysis, main
from bayes_ppl import Table, decisions
from bayes_ppl.decisions.thresholds import in_percent
from bayes_ppl.naive_bayes import GaussianNB
from bayes_ppl.plots import classifier, evidence, thresholds

COSTS = decisions.Costs(false_positive=1, false_negative=5)


def analyse(quick: bool) -> Analysis:
    X, target = load_breast_cancer(return_X_y=True, as_frame=True)
    labels = np.where(target == 0, "malignant", "benign")  # scikit-learn codes malignant as 0.
    train, test, known, truth = train_test_split(X, labels, test_size=0.3, stratify=labels, random_state=0)
    y, folds = truth == "malignant", 2 if quick else 5
    platt = decisions.CalibratedNB(GaussianNB(), method="platt", folds=folds).fit(train, known)
    pipeline = make_pipeline(PowerTransformer(), GaussianNB())
    reshaped = decisions.CalibratedNB(pipeline, method="platt", folds=folds).fit(train, known)
    models = {
        "raw": platt.classifier_,
        "Platt": platt,
        "isotonic": decisions.CalibratedNB(GaussianNB(), method="isotonic", folds=folds).fit(train, known),
        "Yeo-Johnson, raw": reshaped.classifier_,
        "Yeo-Johnson, Platt": reshaped,
    }
    given = {name: model.predict_proba(test)[:, 1] for name, model in models.items()}
    # From log probabilities, since a raw probability can round to 1 and make the loss look infinite.
    losses = [
        -model.predict_log_proba(test)[np.arange(len(y)), y.astype(int)].mean() for model in models.values()
    ]
    scores = Table(
        {
            "model": list(given),
            "accuracy": [((p > 0.5) == y).mean() for p in given.values()],
            "brier": [decisions.brier_score(y, p) for p in given.values()],
            "log_loss": losses,
            "calibration_error": [decisions.calibration_error(y, p) for p in given.values()],
            "cost_at_half": [COSTS.expected(y, p, 0.5) for p in given.values()],
            "cost": [COSTS.expected(y, p) for p in given.values()],
        },
        ["cost is the mean cost a patient at the threshold that the costs imply."],
    )
    cut, shown = COSTS.threshold, ("raw", "Platt", "isotonic")
    by_cut = decisions.by_threshold(y, given["Platt"], [0.05, cut, 0.5, 0.9])
    points = by_cut.records()
    rates = decisions.predictive_values(points[1]["recall"], points[1]["specificity"], [0.01, 0.1, y.mean()])
    curves = {
        f"threshold {in_percent(row['threshold'])}": decisions.predictive_values(
            row["recall"], row["specificity"], np.geomspace(1e-3, 0.9)
        )
        for row in points[:3]
    }
    raw, mended, bent = scores.row("raw"), scores.row("Platt"), scores.row("Yeo-Johnson, Platt")
    return Analysis(
        name="breast_cancer",
        question="Can a Naive Bayes probability of malignancy be acted on?",
        model=(
            "Gaussian Naive Bayes on 30 measurements of cell nuclei, whose strong correlations test its "
            "assumption. Means, variances and the classes' shares are plug-in estimates."
        ),
        finding=(
            f"It is right for {raw['accuracy']:.0%} of {len(y)} held-out patients, but overconfident: Platt "
            f"calibration takes the log loss from {raw['log_loss']:.2f} to {mended['log_loss']:.2f}, and "
            f"Yeo-Johnson with it to {bent['log_loss']:.2f}. A flag is right {rates['ppv'][2]:.0%} of the "
            f"time at the study's base rate of {y.mean():.0%}, but {rates['ppv'][0]:.0%} at 1%."
        ),
        decision=(
            f"With a miss costing 5 false alarms, flag above {cut:.3f}. The cost a patient is then "
            f"{raw['cost']:.3f} raw, {mended['cost']:.3f} calibrated, and {bent['cost']:.3f} with "
            "Yeo-Johnson too."
        ),
        preprocessing="30% held out, stratified. Calibration and Yeo-Johnson learn from the other 70% alone.",
        limits=(
            "One split of one study (Wolberg, Street and Mangasarian's, as shipped with scikit-learn): a "
            f"single missed tumour moves the cost by {5 / len(y):.3f}. This is no clinical advice."
        ),
        tables={
            "Base rates": Table(
                {
                    "rows": ["training", "held out"],
                    "patients": [len(known), len(y)],
                    "malignant": [(known == "malignant").mean(), y.mean()],
                }
            ),
            "Held-out scores": scores,
            "PPV (precision) and NPV by threshold, after Platt calibration": by_cut,
            "PPV and NPV by base rate, at the cost threshold": rates,
        },
        figures=[
            classifier.reliability_diagram(
                {name: decisions.reliability(y, given[name], 5) for name in shown}, "malignant"
            ),
            thresholds.cost_curve({name: COSTS.curve(y, given[name]) for name in shown}, cut),
            thresholds.decision_curve(
                {name: decisions.decision_curve(y, given[name]) for name in shown}, cut
            ),
            thresholds.precision_recall(decisions.by_threshold(y, given["Platt"]), cut),
            thresholds.base_rates(curves, y.mean()),
            evidence.bells(platt.classifier_, train, known),
        ],
    )


if __name__ == "__main__":
    main(analyse)
