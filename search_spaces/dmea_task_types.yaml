description: DMEA and ACM with SST, QA-SRL and SQuAD, in three drawn orders (Table 8 of the DMEA paper)
trainable: trainables.lifelong:run
variants:
  dmea: {method: dmea}
  acm: {method: acm}
grid:
  order: [types-1, types-2, types-3]
seeds: [1, 2]

table:
  metrics: [test/score]
  groups:
    types: [types-1, types-2, types-3]
  labels: {types: average}
  published:
    source: Qin, Chen and Joty, Table 8, on orders that it doesn't give
    metric: test/score
    rows:
      dmea: {i: 69.5, ii: 64.4, iii: 73.0, average: 69.0}
      acm: {i: 68.4, ii: 63.6, iii: 71.8, average: 67.9}
  details:
    The three other types of task: [test/sst, test/srl, test/squad]
claims:
  DMEA beats ACM with other types of task: {better: dmea, than: acm, metric: test/score}
figures:
  Score after each task: {kind: curve, of: test/score, x: tasks learnt}
  Forgetting: {kind: matrix, of: "scores.json#test", x: test score on, y: tasks learnt}
  Module reuse by layer: {kind: reuse, of: modules.json, x: layer, y: task}

profiles:
  demo:
    resources: {gpus: 0}
    seeds: [1]
    config:
      model: tiny
      data: {train_rows: 96, eval_rows: 16, max_tokens: 32}
      reduction_factor: 4
      new_tokens: matched
      batch_size: 8
      expansion_epochs: 2
      expansion_lr: 1.0e-2
      expansion_warmup: 0
      # Expansion is too short to overcome the default initial coefficients, so both shrink alike.
      c: 0.02
      initialization_scale: 0.133
      epochs: 4
      lr: 1.0e-2
      n: 32
      q: 16

  small:
    seeds: [1]
    grid: {order: [types-1]}
    config:
      model: distilbert/distilgpt2
      data: {train_rows: 128, eval_rows: 64, allow_partial: true, max_tokens: 256, context_tokens: 128}
      single_pass: true
      expansion_epochs: 2
      expansion_lr: 2.0e-3
      expansion_warmup: 32
      c: 0.01
      initialization_scale: 0.067
      epochs: 3
      lr: 2.0e-3
      q: 20

  paper:
    config:
      model: openai-community/gpt2
      revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
