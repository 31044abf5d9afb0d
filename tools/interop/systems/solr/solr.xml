<solr>
  <solrcloud>
    <str name="host">${host}</str>
    <int name="hostPort">${hostPort}</int>
    <str name="hostContext">solr</str>
    <int name="zkClientTimeout">${zkClientTimeout}</int>
  </solrcloud>
</solr>
