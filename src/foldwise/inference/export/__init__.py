"""Export of one linear model: as a model file, a base R function or a workbook.

`linear_form` reduces the model to constants, which `r_script` and `workbook` both evaluate.
"""
