trainable: line:run
variants: {base: {}, loose: {threshold: 2}, slow: {lr: 1.25e-1}}
seeds: [1, 2]
resources: {gpus: 0}
