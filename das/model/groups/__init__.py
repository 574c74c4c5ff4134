"""Products of overlapping groups, such as detailed races and tribes. They publish tables, and no microdata.

grouping   the groups, their areas and their tables
parsing    those, from a product's YAML
shares     what each group may spend, and the proof that no record spends more than the budget
choices    what is measured, in what detail, and what is kept; only noisy answers and public facts decide
statement  the noise and the rule of suppression, for a plan's statement
"""
