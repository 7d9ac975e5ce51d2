# Written by Coldframe. See docs/how-to/deploy.md.
services:
  superlink:
    build:
      context: .
      args: {TORCH_INDEX: ''}
  node-1:
    build:
      context: .
      args: {TORCH_INDEX: ''}
    deploy:
      resources:
        reservations:
          devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]
    command: [coldframe, deploy, node, /node, --superlink, 'superlink:8000', --port, '9094', --gpu]
  node-2:
    build:
      context: .
      args: {TORCH_INDEX: ''}
    deploy:
      resources:
        reservations:
          devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]
    command: [coldframe, deploy, node, /node, --superlink, 'superlink:8000', --port, '9094', --gpu]
  node-3:
    build:
      context: .
      args: {TORCH_INDEX: ''}
    deploy:
      resources:
        reservations:
          devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]
    command: [coldframe, deploy, node, /node, --superlink, 'superlink:8000', --port, '9094', --gpu]
  server:
    build:
      context: .
      args: {TORCH_INDEX: ''}
    deploy:
      resources:
        reservations:
          devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]
  idt-superlink:
    build:
      context: .
      args: {TORCH_INDEX: ''}
  source-1:
    build:
      context: .
      args: {TORCH_INDEX: ''}
    deploy:
      resources:
        reservations:
          devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]
    command: [coldframe, deploy, node, /node, --superlink, 'idt-superlink:8000', --port, '9094', --gpu]
  target:
    build:
      context: .
      args: {TORCH_INDEX: ''}
    deploy:
      resources:
        reservations:
          devices:
          - driver: nvidia
            count: 1
            capabilities: [gpu]
