description: A classifier of handwritten digits, without each of its parts
trainable: digits:run
variants:
  full: {}
  no_shift: {shift: false}
  all_components: {components: 64}
  slow: {lr: 0.001}
seeds: [1, 2, 3]
resources: {gpus: 0}
table: {metrics: [test/accuracy]}
