# Written by Coldframe. See docs/how-to/deploy.md.
name: coldframe
services:
  superlink:
    profiles: [metafrs]
    build: .
    pull_policy: build
    command: [coldframe, deploy, link, /link, --host, 0.0.0.0, --port, '8000']
    user: ${COLDFRAME_USER:-1000:1000}
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    volumes:
    - type: bind
      source: ./deployment/metafrs/link
      target: /link
      read_only: true
      bind: {create_host_path: false}
    ports: ['${COLDFRAME_BIND:-127.0.0.1}:${COLDFRAME_PORT:-8000}:8000']
    healthcheck:
      test: [CMD, python, -c, 'import os; os.environ[''no_proxy''] = ''*''; from urllib.request import
          urlopen; urlopen(''https://127.0.0.1:8000/health'', context=__import__(''ssl'').create_default_context(cafile=''/link/ca.crt''))']
      interval: 10s
      start_period: 60s
  node-1:
    profiles: [metafrs]
    build: .
    pull_policy: build
    command: [coldframe, deploy, node, /node, --superlink, 'superlink:8000', --port, '9094']
    user: ${COLDFRAME_USER:-1000:1000}
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    volumes:
    - type: bind
      source: ./deployment/metafrs/node-1
      target: /node
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ./deployment/metafrs/node-1/ledger
      target: /node/ledger
      read_only: false
      bind: {create_host_path: false}
    healthcheck:
      test: [CMD, python, -c, 'import os; os.environ[''no_proxy''] = ''*''; from urllib.request import
          urlopen; urlopen(''http://127.0.0.1:9094/health'')']
      interval: 10s
      start_period: 60s
    depends_on: &id001
      superlink: {condition: service_healthy}
  node-2:
    profiles: [metafrs]
    build: .
    pull_policy: build
    command: [coldframe, deploy, node, /node, --superlink, 'superlink:8000', --port, '9094']
    user: ${COLDFRAME_USER:-1000:1000}
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    volumes:
    - type: bind
      source: ./deployment/metafrs/node-2
      target: /node
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ./deployment/metafrs/node-2/ledger
      target: /node/ledger
      read_only: false
      bind: {create_host_path: false}
    healthcheck:
      test: [CMD, python, -c, 'import os; os.environ[''no_proxy''] = ''*''; from urllib.request import
          urlopen; urlopen(''http://127.0.0.1:9094/health'')']
      interval: 10s
      start_period: 60s
    depends_on: *id001
  node-3:
    profiles: [metafrs]
    build: .
    pull_policy: build
    command: [coldframe, deploy, node, /node, --superlink, 'superlink:8000', --port, '9094']
    user: ${COLDFRAME_USER:-1000:1000}
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    volumes:
    - type: bind
      source: ./deployment/metafrs/node-3
      target: /node
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ./deployment/metafrs/node-3/ledger
      target: /node/ledger
      read_only: false
      bind: {create_host_path: false}
    healthcheck:
      test: [CMD, python, -c, 'import os; os.environ[''no_proxy''] = ''*''; from urllib.request import
          urlopen; urlopen(''http://127.0.0.1:9094/health'')']
      interval: 10s
      start_period: 60s
    depends_on: *id001
  server:
    profiles: [metafrs]
    build: .
    pull_policy: build
    command: [coldframe, deploy, run, /operator, --superlink, 'superlink:8000', --config, /operator/run.toml,
      --resume]
    user: ${COLDFRAME_USER:-1000:1000}
    restart: 'no'
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    entrypoint: [sh, -c, 'for try in 1 2 3 4; do "$$@"; code=$$?; [ $$code -gt 128 ] || break; done; exit
        $$code', sh]
    working_dir: /runs
    environment: {COLDFRAME_TIMEOUT: '${COLDFRAME_TIMEOUT:-900}'}
    volumes:
    - type: bind
      source: ./deployment/metafrs/operator
      target: /operator
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ./deployment/metafrs/runs
      target: /runs
      read_only: false
      bind: {create_host_path: false}
    depends_on: *id001
  idt-superlink:
    profiles: [idt]
    build: .
    pull_policy: build
    command: [coldframe, deploy, link, /link, --host, 0.0.0.0, --port, '8000']
    user: ${COLDFRAME_USER:-1000:1000}
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    volumes:
    - type: bind
      source: ./deployment/idt/link
      target: /link
      read_only: true
      bind: {create_host_path: false}
    ports: ['${COLDFRAME_BIND:-127.0.0.1}:${COLDFRAME_PORT:-8000}:8000']
    healthcheck:
      test: [CMD, python, -c, 'import os; os.environ[''no_proxy''] = ''*''; from urllib.request import
          urlopen; urlopen(''https://127.0.0.1:8000/health'', context=__import__(''ssl'').create_default_context(cafile=''/link/ca.crt''))']
      interval: 10s
      start_period: 60s
  source-1:
    profiles: [idt]
    build: .
    pull_policy: build
    command: [coldframe, deploy, node, /node, --superlink, 'idt-superlink:8000', --port, '9094']
    user: ${COLDFRAME_USER:-1000:1000}
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    volumes:
    - type: bind
      source: ./deployment/idt/source-1
      target: /node
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ./deployment/idt/source-1/ledger
      target: /node/ledger
      read_only: false
      bind: {create_host_path: false}
    healthcheck:
      test: [CMD, python, -c, 'import os; os.environ[''no_proxy''] = ''*''; from urllib.request import
          urlopen; urlopen(''http://127.0.0.1:9094/health'')']
      interval: 10s
      start_period: 60s
    depends_on: &id002
      idt-superlink: {condition: service_healthy}
  target:
    profiles: [idt]
    build: .
    pull_policy: build
    command: [coldframe, deploy, run, /operator, --superlink, 'idt-superlink:8000', --config, /operator/run.toml,
      --resume]
    user: ${COLDFRAME_USER:-1000:1000}
    restart: 'no'
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    entrypoint: [sh, -c, 'for try in 1 2 3 4; do "$$@"; code=$$?; [ $$code -gt 128 ] || break; done; exit
        $$code', sh]
    working_dir: /runs
    environment: {COLDFRAME_TIMEOUT: '${COLDFRAME_TIMEOUT:-900}'}
    volumes:
    - type: bind
      source: ./deployment/idt/operator
      target: /operator
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ./deployment/idt/runs
      target: /runs
      read_only: false
      bind: {create_host_path: false}
    depends_on: *id002
