"""Apply a saved model to new samples.

`reading` or `python_data` builds `Samples`. `alignment` matches their features to the model's,
once. `table_validation` checks the aligned values for a model. `scoring` then predicts them, and
`reference_batch` turns them into a site to adapt to.
"""
