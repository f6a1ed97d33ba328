# `azd up` reads this. See docs/guide/azure.md.
name: cosmos-memory-provider

requiredVersions:
  azd: ">= 1.24.0" # an azd that does not know `condition` would try to deploy a service that is switched off

services:
  worker:
    condition: ${DEPLOY_WORKER}
    project: functions
    dist: dist/app
    language: python
    host: function
    hooks:
      prepackage:
        posix: { shell: sh, run: python3 ../infra/package.py . }
        windows: { shell: pwsh, run: python ../infra/package.py . }

  web:
    condition: ${DEPLOY_WEB}
    project: samples/web
    dist: dist/app
    language: python
    host: appservice
    hooks:
      prepackage:
        posix: { shell: sh, run: python3 ../../infra/package.py . }
        windows: { shell: pwsh, run: python ../../infra/package.py . }

  api:
    condition: ${DEPLOY_API}
    project: infra/api
    dist: dist/app
    language: python
    host: appservice
    hooks:
      prepackage:
        posix: { shell: sh, run: python3 ../package.py . }
        windows: { shell: pwsh, run: python ../package.py . }
