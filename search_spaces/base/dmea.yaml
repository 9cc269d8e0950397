# What the sweeps of the DMEA paper have in common. They extend this file.
trainable: trainables.lifelong:run
seeds: [1, 2]

table:
  metrics: [test/score]
  labels: {"scores.json#test": test score}
figures:
  Score after each task: {kind: curve, of: test/score, x: tasks learnt}
  Test score on each task so far: {kind: matrix, of: "scores.json#test", x: task tested, y: tasks learnt}
  Module reuse by layer: {kind: reuse, of: modules.json, x: layer, y: task}

# A short run keeps two things of a full one. Eta decays through the paper's nine values. Replay gets
# the 1,200 pseudo samples of a task with 6,000 rows, or as many as its epochs can use.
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
      eta_epochs: 9
      replay_ratio: 4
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
      c: 0.01
      initialization_scale: 0.067
      epochs: 3
      lr: 2.0e-3
      eta_epochs: 9
      replay_ratio: 3
      q: 20

  paper:
    config:
      engine: {auto: true}
      model: openai-community/gpt2
      revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
      decoding: top_k  # The paper follows ACM's code, which also samples at test time.
    table:
      details:
        Sampling against greedy decoding: [test/score, test/greedy/score]
