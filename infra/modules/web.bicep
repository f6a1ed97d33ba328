// The web sample on App Service. No request reaches it until Entra has signed in somebody of this tenant.
param suffix string
param location string
param tags object
param identityName string
param settings object

@description('Required, so that the sample cannot be deployed without sign-in.')
@minLength(36)
param webClientId string

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: 'plan-web-${suffix}'
  location: location
  tags: tags
  kind: 'linux'
  sku: { name: 'B1' }
  properties: { reserved: true }
}

var hostSettings = {
  AZURE_CLIENT_ID: identity.properties.clientId
  SCM_DO_BUILD_DURING_DEPLOYMENT: 'true'
  FORWARDED_ALLOW_IPS: '*' // only App Service's front end reaches uvicorn, and tells it that the browser used https
}

resource site 'Microsoft.Web/sites@2023-12-01' = {
  name: 'app-${suffix}'
  location: location
  tags: union(tags, { 'azd-service-name': 'web' })
  kind: 'app,linux'
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    clientAffinityEnabled: true // a message that is sent again must reach the instance that is writing its reply
    siteConfig: {
      linuxFxVersion: 'PYTHON|3.12'
      appCommandLine: 'python -m uvicorn app:app --host 0.0.0.0 --port 8000'
      alwaysOn: true
      ftpsState: 'Disabled'
      minTlsVersion: '1.2'
      appSettings: map(items(union(settings, hostSettings)), each => { name: each.key, value: each.value })
    }
  }
}

// With this on, App Service sets WEBSITE_AUTH_ENABLED, and drops any identity header that a caller sends.
resource signIn 'Microsoft.Web/sites/config@2023-12-01' = {
  parent: site
  name: 'authsettingsV2'
  properties: {
    platform: { enabled: true }
    httpSettings: { requireHttps: true }
    globalValidation: {
      requireAuthentication: true
      unauthenticatedClientAction: 'RedirectToLoginPage'
      redirectToProvider: 'azureactivedirectory'
    }
    identityProviders: {
      azureActiveDirectory: {
        enabled: true
        registration: {
          clientId: webClientId
          openIdIssuer: '${environment().authentication.loginEndpoint}${tenant().tenantId}/v2.0'
        }
      }
    }
  }
}
