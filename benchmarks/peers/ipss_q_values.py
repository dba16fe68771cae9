"""Run ipss on each column of labels: python ipss_q_values.py INPUT.npz OUTPUT.npz

The input has `x` (samples, features) and `labels` (studies, samples).
"""

import sys
import time

import numpy as np
from ipss import ipss

data = np.load(sys.argv[1])
x = data["x"]
q_values = np.ones((len(data["labels"]), x.shape[1]))
cpu_seconds = []
for study, labels in enumerate(data["labels"]):
    np.random.seed(study)  # noqa: NPY002 (ipss draws from the global generator)
    start_time = time.process_time()
    result = ipss(x, labels, selector="l1")
    cpu_seconds.append(time.process_time() - start_time)
    for feature_index, q_value in result["q_values"].items():
        q_values[study, feature_index] = q_value
np.savez(sys.argv[2], q_values=q_values, cpu_seconds=cpu_seconds)
