description: Two-stage BART against plain fine-tuning of BART, GPT-2 and T5, and NeuroLogic (Table 2)
extends: base/bart.yaml
variants:
  ours: {}
  bart: {pretrain: false, masks: none}
  neurologic: {pretrain: false, masks: none, decoding: {neurologic: {}}}  # Shares `bart`'s training.
  # The paper gives no model sizes for GPT-2 and T5.
  gpt2: {pretrain: false, masks: none, model: openai-community/gpt2-medium}
  t5: {pretrain: false, masks: none, model: google-t5/t5-large}

table:
  metrics: [rouge_2, rouge_l, bleu_3, bleu_4, meteor, cider, spice]
  labels: {rouge_2: ROUGE-2, bleu_3: BLEU-3}
  published:
    source: Table 2 of the two-stage BART paper (BART-large, CommonGen's test split)
    rows:
      GPT-2: {rouge_2: 17.18, rouge_l: 39.28, bleu_3: 30.70, bleu_4: 21.10, meteor: 26.20, cider: 12.15, spice: 25.90}
      UniLM: {rouge_2: 21.48, rouge_l: 43.87, bleu_3: 38.30, bleu_4: 27.70, meteor: 29.70, cider: 14.85, spice: 30.20}
      T5: {rouge_2: 22.01, rouge_l: 42.97, bleu_3: 39.00, bleu_4: 28.60, meteor: 30.10, cider: 14.96, spice: 31.60}
      BART: {rouge_2: 22.23, rouge_l: 41.98, bleu_3: 36.30, bleu_4: 26.30, meteor: 30.90, cider: 13.92, spice: 30.60}
      KG-BART: {rouge_2: 23.38, rouge_l: 44.54, bleu_3: 42.10, bleu_4: 30.90, meteor: 32.40, cider: 16.83, spice: 32.70}
      NeuroLogic: {rouge_l: 44.70, bleu_3: 41.30, bleu_4: 30.60, meteor: 31.00, cider: 15.90, spice: 31.10}
      CALM: {bleu_4: 29.50, meteor: 31.90, cider: 15.61, spice: 33.20}
      EKI-out: {rouge_2: 24.36, rouge_l: 45.42, bleu_3: 42.90, bleu_4: 32.10, meteor: 32.00, cider: 16.80, spice: 32.50}
      Two-stage BART: {rouge_2: 24.17, rouge_l: 44.89, bleu_3: 43.31, bleu_4: 32.49, meteor: 32.50, cider: 17.10, spice: 32.81}
claims:  # These compare only the variants above, not the published systems.
  Two-stage BART has the best BLEU-4: {better: ours, metric: bleu_4}
  Two-stage BART has the best METEOR: {better: ours, metric: meteor}
  Two-stage BART has the best CIDEr: {better: ours, metric: cider}

profiles:
  demo:
    variants:
      gpt2: {model: tiny-gpt2}
      t5: {model: tiny-t5}
  small:
    variants:
      gpt2: {model: openai-community/gpt2}
      t5: {model: google-t5/t5-small}
