# Fill this in, and upload it to the code bucket as schedules/default.yaml.
# The four folders are the stack's outputs of the same names.
inputs: s3://INPUT-BUCKET/deliveries
releases: s3://STAGING-BUCKET/releases
work: s3://WORK-BUCKET/work
ledger: s3://LEDGER-BUCKET/ledger

# Each digest is that of the plan that the review board approved, from `das budget product=... output.path=DIR`.
runs:
  - {product: pl94_persons_tuned, plan.digest: "PERSONS-DIGEST"}
  - {product: pl94_units, given: pl94_persons_tuned, plan.digest: "UNITS-DIGEST"}
  - {product: dhc_persons_tuned, given: pl94_persons_tuned, plan.digest: "DETAILED-PERSONS-DIGEST"}
  - {product: dhc_households_tuned, given: pl94_units, plan.digest: "HOUSEHOLDS-DIGEST"}
  - {product: sdhc_persons, given: pl94_persons_tuned, plan.digest: "JOINED-PERSONS-DIGEST"}
  - {product: sdhc_children, given: pl94_persons_tuned, plan.digest: "JOINED-CHILDREN-DIGEST"}
  # The digests of these two cover the code lists, so give `das budget` the same groups.path.
  - {product: ddhc_a, groups.path: "s3://CODE-BUCKET/groups", plan.digest: "GROUPS-A-DIGEST"}
  - {product: ddhc_b, given: ddhc_a, groups.path: "s3://CODE-BUCKET/groups", plan.digest: "GROUPS-B-DIGEST"}
