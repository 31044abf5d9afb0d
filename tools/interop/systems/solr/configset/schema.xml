<schema name="books" version="1.7">
  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="long" class="solr.LongPointField"/>
  <fieldType name="text" class="solr.TextField">
    <analyzer><tokenizer name="standard"/><filter name="lowercase"/></analyzer>
  </fieldType>
  <field name="id" type="string"/>
  <field name="title" type="text"/>
  <field name="_version_" type="long"/>
  <uniqueKey>id</uniqueKey>
</schema>
