description: The DMEA paper's large effects, at a size for two CPU cores
trainable: trainables.lifelong:run
variants:
  dmea: {method: dmea}
  no_replay: {method: dmea, replay: false}
  adapter_cl: {method: adapter_cl}
  lamol: {method: lamol}
  finetune: {method: finetune}
  copy_input: {method: copy_input}
seeds: [1]
table:
  metrics: [test/res, test/hotel, test/e2e, test/score, test/bwt]
  best: {test/forgetting: lowest, test/*: highest}
  published:
    source: Qin, Chen and Joty, Tables 1 and 7, with GPT-2 after all five tasks of similar-3
    rows:
      dmea: {test/res: 66.9, test/hotel: 66.6, test/e2e: 49.5, test/score: 65.6}
      adapter_cl: {test/score: 63.3}
      lamol: {test/score: 65.7}
      finetune: {test/score: 45.4}
figures:
  Test score on each task so far: {kind: matrix, of: "scores.json#test", x: task tested, y: tasks learnt}

profiles:
  small:
    config:
      model: distilbert/distilgpt2
      order: similar-3
      first_tasks: 3
      data: {train_rows: 1000, eval_rows: 200, max_tokens: 128}
      new_tokens: matched
      epochs: 2
      lr: 2.0e-3
      whole_lr: 2.0e-4
      eta_epochs: 9  # base/dmea.yaml gives the rule for these two.
      replay_ratio: 1.2
      expansion_epochs: 2
      expansion_lr: 2.0e-3
      expansion_warmup: 100
