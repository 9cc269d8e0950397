description: Two-stage BART's mask probability, epochs and learning rate, searched with TPE
trainable: trainables.commongen:run
variants:
  ours: {}
seeds: [1]
search:
  sampler: tpe
  trials: 40
  metric: valid/bleu_4
  space:  # Stage one's parameters have few values, so that points can share that stage.
    mask_probability: [0.2, 0.4, 0.5, 0.6, 0.8]
    pretraining.epochs: [5, 10]
    finetuning.epochs: {low: 5, high: 15}
    finetuning.optimiser.lr: {low: 5.0e-6, high: 1.0e-4, log: true}
table:
  metrics: [rouge_l, bleu_4, meteor, cider, spice]
  labels: {rouge_l: ROUGE-L, bleu_4: BLEU-4, meteor: METEOR, cider: CIDEr, spice: SPICE}

profiles:
  demo:
    search:
      trials: 12
      random_points: 5
      space:
        mask_probability: [0.2, 0.5, 0.8]
        pretraining.epochs: [1, 2]
        finetuning.epochs: {low: 2, high: 5}
        finetuning.optimiser.lr: {low: 5.0e-4, high: 1.0e-2}
    config:
      model: tiny-bart
      data: {source: synthetic}
      pretraining: {optimiser: {lr: 1.0e-3}, epochs: 2}
      finetuning: {optimiser: {lr: 2.0e-3}, epochs: 4, warmup_steps: 10}
      validate_every: 2
      decoding: {max_tokens: 16}
  small:
    resources: {cpus: 2}
    search:
      trials: 6
      random_points: 3
      confirm_seeds: 2
      space:
        mask_probability: [0.2, 0.5]
        pretraining.epochs: [1, 2]
        finetuning.epochs: {low: 1, high: 3}
    config:
      model: facebook/bart-base
      data: {valid_sets: 64, test_sets: 200}
      n: 256
      pretrain_on: sampled
      # The paper's rate of 1e-7 is for 21,000 steps. In a few dozen it would change nothing.
      pretraining: {optimiser: {lr: 1.0e-5}, epochs: 2, batch_size: 16}
      finetuning: {epochs: 2, batch_size: 16, warmup_steps: 6}
      decoding: {max_tokens: 32, batch_size: 16}
  paper: {}  # The trainable's defaults are the paper's settings.
