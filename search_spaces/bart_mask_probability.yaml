description: Two-stage BART by the mask probability of stage one (Table 6)
trainable: trainables.commongen:run
variants:
  ours: {}
grid:
  mask_probability: [0.2, 0.4, 0.5, 0.6, 0.8]
seeds: [1, 2, 3]

table:
  metrics: [rouge_l, bleu_4, meteor, cider, spice]
  reference: mask_probability=0.5
  labels: {rouge_l: ROUGE-L, bleu_4: BLEU-4, meteor: METEOR, cider: CIDEr, spice: SPICE}
  published:
    source: Table 6 of the two-stage BART paper (BART-large, CommonGen's test split)
    rows:
      mask_probability=0.2: {rouge_l: 44.36, bleu_4: 31.21, meteor: 31.16, cider: 16.48, spice: 32.33}
      mask_probability=0.4: {rouge_l: 44.32, bleu_4: 30.99, meteor: 32.05, cider: 16.64, spice: 32.48}
      mask_probability=0.5: {rouge_l: 44.89, bleu_4: 32.49, meteor: 32.50, cider: 17.10, spice: 32.81}
      mask_probability=0.6: {rouge_l: 44.37, bleu_4: 31.95, meteor: 32.64, cider: 16.91, spice: 32.72}
      mask_probability=0.8: {rouge_l: 44.58, bleu_4: 32.25, meteor: 32.38, cider: 16.83, spice: 31.90}
claims:
  p = 0.5 is best: {better: mask_probability=0.5, metric: bleu_4}
figures:
  BLEU-4 by mask probability: {kind: sensitivity, of: bleu_4, x: mask_probability}

profiles:
  demo:
    seeds: [1, 2]
    config:
      model: tiny-bart
      data: {source: synthetic}
      pretraining: {optimiser: {lr: 1.0e-3}, epochs: 2}
      finetuning: {optimiser: {lr: 2.0e-3}, epochs: 4, warmup_steps: 10}
      validate_every: 2
      decoding: {max_tokens: 16}
  small:
    seeds: [1, 2]
    resources: {cpus: 2}
    config:
      model: facebook/bart-base
      data: {valid_sets: 64, test_sets: 200}
      n: 512
      pretrain_on: sampled
      # The paper's rate of 1e-7 is for 21,000 steps. In a few dozen it would change nothing.
      pretraining: {optimiser: {lr: 1.0e-5}, epochs: 2, batch_size: 16}
      finetuning: {epochs: 2, batch_size: 16, warmup_steps: 6}
      decoding: {max_tokens: 32, batch_size: 16}
      engine: {precision: bf16}
  paper: {}  # The trainable's defaults are the paper's settings.
