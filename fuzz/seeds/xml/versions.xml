<namespaces><namespace><name>urn:vim25</name><version>8</version><priorVersions><version>6.7</version></priorVersions></namespace></namespaces>
