description: DMEA, separate modules and O-LoRA on SmolLM2 with LoRA, at a size for two CPU cores
trainable: trainables.lifelong:run
config: {module: lora}
variants:
  dmea: {method: dmea}
  adapter_cl: {method: adapter_cl}
  o_lora: {method: "trainables.lifelong.o_lora:learn", single_pass: false}
  copy_input: {method: copy_input}
seeds: [1]
table:
  metrics: [test/res, test/hotel, test/score, test/bwt, parameters/added]
  best: {test/*: highest, parameters/*: lowest}

profiles:
  small:
    config:
      model: HuggingFaceTB/SmolLM2-135M
      revision: 93efa2f097d58c2a74874c7e644dbc9b0cee75a2
      order: [res, hotel]
      data: {train_rows: 400, eval_rows: 64, max_tokens: 96}
      new_tokens: matched
      single_pass: true
      batch_size: 2
      epochs: 1
      lr: 1.0e-3
      eta_epochs: 9  # base/dmea.yaml gives the rule for these two.
      replay_ratio: 1
      expansion_epochs: 1
      expansion_lr: 1.0e-3
      expansion_warmup: 32
      representations: 100
      q: 20
