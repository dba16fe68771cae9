"""What the recipient of a model file can learn from it, for the tests and the benchmark."""

import json
import zipfile

import numpy as np
import pandas as pd

from foldwise.core.archive import read_archive


def read_stored_numbers(path):
    """Return every numeric array of the archive at `path`, and then the numbers of its JSON."""
    numbers = []
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("index.json"), parse_float=lambda text: numbers.append(float(text)))
        arrays = [np.load(archive.open(name)) for name in archive.namelist()[1:]]
    return [*(array for array in arrays if array.dtype.kind == "f"), np.array(numbers)]


def list_stored_vectors(path, length):
    """Return, for each stored array with an axis of `length`, its vectors along it as rows."""
    arrays = [np.atleast_2d(array) for array in read_stored_numbers(path)]
    return [
        matrix.astype(np.float64)
        for array in arrays
        for matrix in (array, array.T)
        if matrix.shape[1] == length and matrix.size
    ]


def prepare_profiles(model, samples):
    """Return `samples` as the model's first pipeline preprocesses them."""
    name, schema = next(iter(model.feature_schemas.items()))
    return model.pipelines[name].transform(schema.select_features(samples.omics).values)


def count_recovered_profiles(path, samples):
    """Return how many of `samples` equal a stored vector, once preprocessed as the file says."""
    profiles = prepare_profiles(read_archive(path), samples)
    vectors = np.vstack(list_stored_vectors(path, profiles.shape[1]))
    return sum(np.isclose(vectors, profile, atol=1e-3).all(axis=1).any() for profile in profiles)


def compute_axis_fractions(path, samples):
    """Return the fraction of each prepared profile's squared length on the outlier axes."""
    model = read_archive(path)
    profiles, detector = (
        prepare_profiles(model, samples),
        next(iter(model.outlier_detectors.values())),
    )
    if detector.column_indices is not None:
        profiles = profiles[:, detector.column_indices]
    return np.square(profiles @ detector.axes).sum(axis=1) / np.square(profiles).sum(axis=1)


def solve_single_carriers(path, sample_count):
    """Return by taxon the abundance and class that its statistics give, if it has one carrier."""
    model = read_archive(path)
    pipeline, schema = model.pipelines["omics"], model.primary_schema
    [pseudocount] = [item.pseudocount for item in pipeline.transformers if hasattr(item, "floor")]
    means = pipeline.transformers[-1].centre.astype(np.float64)
    abundances = 2 ** (sample_count * means - (sample_count - 1) * np.log2(pseudocount))
    classes = model.training_statistics["omics"].effects.argmax(axis=0)
    return {
        schema.features[index]: (abundance - pseudocount, model.classes[class_index])
        for index, abundance, class_index in zip(
            pipeline.output_indices, abundances, classes, strict=True
        )
    }


def compute_membership_statistics(path, targets, reference):
    """Return by method a statistic that is higher for those `targets` that trained the model.

    The recipient has the file, the targets' values and classes, and other samples of the same
    population as `reference`. `means` is the likelihood ratio for the stored class means, which
    refines Homer et al. (2008). `loss` is the log-probability of the true class. `unlisted` counts
    the detected features that the file does not name. Each is ranked within its class.
    """
    model = read_archive(path)
    name, schema = next(iter(model.feature_schemas.items()))
    x, reference_x = (prepare_profiles(model, samples) for samples in (targets, reference))
    classes, reference_classes = targets.outcome.values, reference.outcome.values
    statistics = model.training_statistics[name]
    stored_means = (np.eye(len(model.classes)) - statistics.target_mean) @ statistics.effects
    means = np.array([reference_x[reference_classes == k].mean(axis=0) for k in (0, 1)])
    residuals = reference_x - means[reference_classes]
    _, singular_values, axes = np.linalg.svd(residuals, full_matrices=False)
    variances, differences = singular_values**2 / len(residuals), stored_means - means
    deviations, results = x - means[classes], {}
    for ridge in (0.01, 0.1, 1, 1000):
        discounts = variances / (variances + ridge)
        whitened = deviations - deviations @ axes.T * discounts @ axes
        products = np.vecdot(whitened, differences[classes])
        results[f"means, ridge {ridge}"] = products
        results[f"cosine, ridge {ridge}"] = products / np.sqrt(np.vecdot(whitened, deviations))
    # The stored standard deviations give a second likelihood ratio, here for heavy tails.
    reference_squares = np.square(x - reference_x.mean(axis=0)) / (reference_x.var(axis=0) + 0.05)
    ratios = (3 + reference_squares) / (3 + np.square(x) / 1.05)
    results["moments"] = np.log(ratios).sum(axis=1)
    scores = model.add_ensemble_scores(
        {key: learner.predict(x) for key, learner in model.base_learners.items()}
    )[model.primary_model]
    is_unlisted = ~np.isin(targets.omics.features, schema.features)
    results["loss"] = scores[np.arange(len(x)), classes]
    results["unlisted"] = -(targets.omics.values[:, is_unlisted] > 0).sum(axis=1)
    frame = pd.DataFrame(results).groupby(classes).rank(pct=True)
    return frame.assign(both=frame["cosine, ridge 0.1"] + frame["moments"])
