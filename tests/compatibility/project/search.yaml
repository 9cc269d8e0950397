trainable: line:run
resources: {gpus: 0}
table: {metrics: [test/score]}
search:
  trials: 3
  confirm_seeds: 1
  metric: valid/score
  space: {lr: {low: 0.1, high: 0.9}}
