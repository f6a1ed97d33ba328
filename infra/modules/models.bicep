// A Foundry account that takes no keys, with a deployment named after each model.
param name string
param location string
param tags object
param sku string
param models { name: string, version: string, capacity: int, upgrade: string }[]

resource account 'Microsoft.CognitiveServices/accounts@2023-05-01' = {
  name: name
  location: location
  tags: tags
  kind: 'AIServices'
  sku: { name: 'S0' }
  properties: {
    customSubDomainName: name // Entra sign-in needs one
    disableLocalAuth: true
    publicNetworkAccess: 'Enabled'
  }
}

@batchSize(1) // an account takes one change at a time
resource deployments 'Microsoft.CognitiveServices/accounts/deployments@2023-05-01' = [
  for model in models: {
    parent: account
    name: model.name
    sku: { name: sku, capacity: model.capacity }
    properties: {
      model: { format: 'OpenAI', name: model.name, version: model.version }
      versionUpgradeOption: model.upgrade
    }
  }
]

output name string = account.name
output endpoint string = 'https://${account.properties.customSubDomainName}.openai.azure.com'
