// The HTTP API on App Service. It has no API key, and takes only this tenant's Entra tokens.
param suffix string
param location string
param tags object
param identityName string
param settings object

@description('Required, as every token must be for this app registration.')
@minLength(36)
param apiClientId string

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: 'plan-api-${suffix}'
  location: location
  tags: tags
  kind: 'linux'
  sku: { name: 'B1' }
  properties: { reserved: true }
}

var issuer = '${environment().authentication.loginEndpoint}${tenant().tenantId}/v2.0'
var hostSettings = { AZURE_CLIENT_ID: identity.properties.clientId, SCM_DO_BUILD_DURING_DEPLOYMENT: 'true' }

resource site 'Microsoft.Web/sites@2023-12-01' = {
  name: 'api-${suffix}'
  location: location
  tags: union(tags, { 'azd-service-name': 'api' })
  kind: 'app,linux'
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    clientAffinityEnabled: false
    siteConfig: {
      linuxFxVersion: 'PYTHON|3.12'
      appCommandLine: 'python -m cosmos_memory_provider serve --host 0.0.0.0 --port 8000 --entra-issuer ${issuer} --entra-audience ${apiClientId}'
      healthCheckPath: '/healthz'
      alwaysOn: true
      ftpsState: 'Disabled'
      minTlsVersion: '1.2'
      appSettings: map(items(union(settings, hostSettings)), setting => { name: setting.key, value: setting.value })
    }
  }
}
