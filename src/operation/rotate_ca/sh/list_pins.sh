kube get validatingwebhookconfigurations,mutatingwebhookconfigurations,apiservices,crd -o \
'jsonpath={range .items[*]}{.kind}/{.metadata.name} {.webhooks[*].clientConfig.caBundle} {.spec.caBundle} {.spec.conversion.webhook.clientConfig.caBundle}{"\n"}{end}'
