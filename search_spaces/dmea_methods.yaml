description: DMEA and its baselines on all eight orders (Tables 1 and 7 of the DMEA paper)
extends: base/dmea.yaml
config: {fkt: true}
variants:
  dmea: {method: dmea}
  acm: {method: acm}
  adapter_cl: {method: adapter_cl}
  adapter_lamol: {method: adapter_lamol}
  o_lora: {method: "trainables.lifelong.o_lora:learn", module: lora, single_pass: false}
  lamol: {method: lamol}
  ewc: {method: ewc}
  finetune: {method: finetune}
  multitask: {method: multitask}
  real_replay: {method: real_replay}
grid:
  order: [similar-1, similar-2, similar-3, similar-4, random-1, random-2, random-3, random-4]

table:
  columns: [variant]
  groups:
    similar: [similar-1, similar-2, similar-3, similar-4]
    random: [random-1, random-2, random-3, random-4]
  labels: {similar: similar average, random: random average}
  best: {parameters/*: lowest, test/forgetting: lowest, test/*: highest}
  published:
    source: Qin, Chen and Joty, Table 1
    metric: test/score
    rows:
      similar-1: {dmea: 65.8, acm: 64.7, adapter_cl: 63.3, adapter_lamol: 64.4, lamol: 65.6, ewc: 56.7, finetune: 43.0}
      similar-2: {dmea: 65.5, acm: 64.9, adapter_cl: 63.3, adapter_lamol: 64.7, lamol: 65.1, ewc: 60.9, finetune: 51.6}
      similar-3: {dmea: 65.6, acm: 64.7, adapter_cl: 63.3, adapter_lamol: 64.2, lamol: 65.7, ewc: 57.6, finetune: 45.4}
      similar-4: {dmea: 66.1, acm: 65.3, adapter_cl: 63.3, adapter_lamol: 65.0, lamol: 65.6, ewc: 46.6, finetune: 31.5}
      similar: {dmea: 65.8, acm: 64.9, adapter_cl: 63.3, adapter_lamol: 64.6, lamol: 65.5, ewc: 55.5, finetune: 42.9}
      random-1: {dmea: 57.6, acm: 56.8, adapter_cl: 56.1, adapter_lamol: 53.1, lamol: 55.6, ewc: 37.7, finetune: 33.7}
      random-2: {dmea: 65.6, acm: 64.9, adapter_cl: 64.0, adapter_lamol: 61.7, lamol: 62.4, ewc: 38.2, finetune: 33.0}
      random-3: {dmea: 57.4, acm: 56.3, adapter_cl: 55.5, adapter_lamol: 53.9, lamol: 54.7, ewc: 43.4, finetune: 25.8}
      random-4: {dmea: 67.2, acm: 66.2, adapter_cl: 65.6, adapter_lamol: 62.4, lamol: 64.9, ewc: 48.8, finetune: 34.1}
      random: {dmea: 62.0, acm: 61.0, adapter_cl: 60.3, adapter_lamol: 57.8, lamol: 59.4, ewc: 42.0, finetune: 31.7}
  details:
    Each task after the last one:
      metrics: [test/e2e, test/res, test/hotel, test/tv, test/laptop, test/sql, test/woz, test/cnn, test/score]
      published:
        source: Qin, Chen and Joty, Table 7
        rows:
          similar-1, dmea: {test/e2e: 49.2, test/res: 67.1, test/hotel: 68.1, test/tv: 72.5, test/laptop: 72.0, test/score: 65.8}
          similar-1, acm: {test/e2e: 49.6, test/res: 65.5, test/hotel: 65.8, test/tv: 71.6, test/laptop: 71.0, test/score: 64.7}
          similar-2, dmea: {test/e2e: 47.8, test/tv: 74.7, test/res: 64.9, test/laptop: 74.0, test/hotel: 65.9, test/score: 65.5}
          similar-2, acm: {test/e2e: 48.7, test/tv: 74.0, test/res: 64.4, test/laptop: 72.6, test/hotel: 65.0, test/score: 64.9}
          similar-3, dmea: {test/res: 66.9, test/hotel: 66.6, test/e2e: 49.5, test/laptop: 73.9, test/tv: 71.1, test/score: 65.6}
          similar-3, acm: {test/res: 65.8, test/hotel: 67.6, test/e2e: 48.6, test/laptop: 72.0, test/tv: 69.6, test/score: 64.7}
          similar-4, dmea: {test/laptop: 74.5, test/hotel: 67.6, test/res: 67.3, test/tv: 72.9, test/e2e: 48.0, test/score: 66.1}
          similar-4, acm: {test/laptop: 72.8, test/hotel: 66.6, test/res: 66.9, test/tv: 72.4, test/e2e: 47.5, test/score: 65.3}
          random-1, dmea: {test/woz: 81.7, test/cnn: 26.6, test/e2e: 48.2, test/res: 65.8, test/hotel: 65.5, test/score: 57.6}
          random-1, acm: {test/woz: 81.7, test/cnn: 26.1, test/e2e: 47.6, test/res: 64.6, test/hotel: 64.2, test/score: 56.8}
          random-2, dmea: {test/e2e: 48.7, test/sql: 64.9, test/hotel: 64.9, test/woz: 84.9, test/res: 64.6, test/score: 65.6}
          random-2, acm: {test/e2e: 48.4, test/sql: 62.7, test/hotel: 64.6, test/woz: 84.8, test/res: 64.0, test/score: 64.9}
          random-3, dmea: {test/cnn: 26.6, test/hotel: 65.0, test/sql: 63.3, test/e2e: 48.2, test/woz: 83.8, test/score: 57.4}
          random-3, acm: {test/cnn: 26.3, test/hotel: 63.2, test/sql: 62.1, test/e2e: 47.8, test/woz: 82.4, test/score: 56.3}
          random-4, dmea: {test/e2e: 48.9, test/woz: 82.6, test/laptop: 71.4, test/sql: 64.1, test/tv: 68.9, test/score: 67.2}
          random-4, acm: {test/e2e: 48.6, test/woz: 80.5, test/laptop: 70.3, test/sql: 63.5, test/tv: 68.2, test/score: 66.2}
    Forgetting, transfer and size: [test/forgetting, test/bwt, test/fkt, parameters/added]
claims:
  DMEA beats ACM on similar tasks: {better: dmea, than: acm, metric: test/score, at: similar}
  DMEA beats ACM on random tasks: {better: dmea, than: acm, metric: test/score, at: random}
  DMEA beats the other baselines:
    {better: dmea, than: [adapter_cl, adapter_lamol, lamol, ewc, finetune], metric: test/score}
  ACM beats the other adapter methods:
    {better: acm, than: [adapter_cl, adapter_lamol], metric: test/score}

profiles:
  demo:
    grid: {order: [similar-1, random-3]}
    config: {whole_lr: 3.0e-3}
  small:
    grid: {order: [similar-3]}
    config:
      # Fewer rows and epochs than the other sweeps take, as five methods train the whole model.
      data: {train_rows: 96, eval_rows: 32}
      epochs: 2
      whole_lr: 3.0e-4
