command: python classify.py {args} --seed {seed} --out {out}
config: {lr: 0.01, momentum: 0}
variants:
  sgd: {optimizer: sgd}
  adagrad: {optimizer: adagrad}
grid:
  data: [even, skewed]
search:
  metric: val_accuracy
  sampler: sobol
  trials: 6                         # For each optimiser on each data set.
  per: [data]
  space:
    lr: {low: 0.01, high: 3, log: true}
  variants:
    sgd: {space: {momentum: [0, 0.5, 0.9]}}
table:
  metrics: [test_accuracy]
  groups: {Average: [even, skewed]}
  labels: {sgd: SGD, adagrad: AdaGrad}
claims:
  AdaGrad beats SGD: {better: adagrad, than: sgd}
