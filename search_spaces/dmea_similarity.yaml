description: DMEA with each measure of task similarity (Table 4 of the DMEA paper)
trainable: trainables.lifelong:run
config: {method: dmea}
variants:
  subspace: {}
  frequency: {similarity: frequency}
  representation: {similarity: representation}
  none: {transfer: false}
  centred_subspace: {centre: true}
grid:
  order: [similar-1, random-3]
seeds: [1, 2]

table:
  metrics: [test/score]
  published:
    source: Qin, Chen and Joty, Table 4
    metric: test/score
    rows:
      subspace: {similar-1: 65.8, random-3: 57.4}
      frequency: {similar-1: 65.3, random-3: 57.0}
      representation: {similar-1: 65.2, random-3: 57.0}
      none: {similar-1: 64.9, random-3: 56.6}
claims:
  The input subspace beats the other measures:
    {better: subspace, than: [frequency, representation], metric: test/score}
  Selecting similar tasks helps: {better: subspace, than: none, metric: test/score}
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
      initialization_scale: 0.133  # Expansion is too short to overcome the unscaled ones.
      epochs: 4
      lr: 1.0e-2
      n: 32
      q: 16

  small:
    seeds: [1]
    config:
      model: distilbert/distilgpt2
      first_tasks: 3
      data: {train_rows: 128, eval_rows: 64, allow_partial: true, max_tokens: 256, context_tokens: 128}
      single_pass: true
      expansion_epochs: 2
      expansion_lr: 2.0e-3
      expansion_warmup: 32
      initialization_scale: 0.067
      epochs: 3
      lr: 2.0e-3
      q: 20

  paper:
    config:
      model: openai-community/gpt2
      revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
