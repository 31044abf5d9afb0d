<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing: it names the jars of stock's admin server and Prometheus endpoint. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>zabra</groupId>
  <artifactId>monitoring</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <!-- A plug-in, which runs in the 3.9.5 server and shows that server's metrics. -->
    <dependency>
      <groupId>org.apache.zookeeper</groupId>
      <artifactId>zookeeper-prometheus-metrics</artifactId>
      <version>3.9.4</version>
      <exclusions>
        <exclusion><groupId>org.apache.zookeeper</groupId><artifactId>zookeeper</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency><groupId>org.eclipse.jetty</groupId><artifactId>jetty-servlet</artifactId><version>9.4.58.v20250814</version></dependency>
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-databind</artifactId><version>2.15.2</version></dependency>
  </dependencies>
</project>
