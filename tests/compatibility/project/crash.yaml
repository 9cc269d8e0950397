trainable: line:run
config: {crash: true}
seeds: [1]
resources: {gpus: 0}
