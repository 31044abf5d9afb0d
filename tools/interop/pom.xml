<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing: it names the jars that `run` fetches. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>zabra</groupId>
  <artifactId>interop</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <!-- Stock ZooKeeper: server, Java client and shell. -->
  <dependencies>
    <dependency>
      <groupId>org.apache.zookeeper</groupId>
      <artifactId>zookeeper</artifactId>
      <version>3.9.5</version>
      <exclusions>
        <exclusion><groupId>ch.qos.logback</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>io.netty</groupId><artifactId>netty-tcnative-boringssl-static</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>2.0.13</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.13</version></dependency>
    <dependency><groupId>io.dropwizard.metrics</groupId><artifactId>metrics-core</artifactId><version>4.1.12.1</version></dependency>
    <dependency><groupId>org.xerial.snappy</groupId><artifactId>snappy-java</artifactId><version>1.1.10.5</version></dependency>
    <dependency><groupId>commons-cli</groupId><artifactId>commons-cli</artifactId><version>1.10.0</version></dependency>
    <!-- Without it, javac warns about the annotations in ZooKeeper's classes. -->
    <dependency>
      <groupId>com.github.spotbugs</groupId>
      <artifactId>spotbugs-annotations</artifactId>
      <version>4.9.3</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <id>stock</id>
            <phase>validate</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration><outputDirectory>${jars}/stock</outputDirectory></configuration>
          </execution>
          <execution>
            <id>older-clients-and-jline</id>
            <phase>validate</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>org.apache.zookeeper</groupId><artifactId>zookeeper</artifactId><version>3.4.14</version>
                  <outputDirectory>${jars}/3.4.14</outputDirectory>
                </artifactItem>
                <artifactItem>
                  <groupId>org.apache.zookeeper</groupId><artifactId>zookeeper</artifactId><version>3.5.10</version>
                  <outputDirectory>${jars}/3.5.10</outputDirectory>
                </artifactItem>
                <artifactItem>
                  <groupId>org.apache.zookeeper</groupId><artifactId>zookeeper-jute</artifactId><version>3.5.10</version>
                  <outputDirectory>${jars}/3.5.10</outputDirectory>
                </artifactItem>
                <artifactItem>
                  <groupId>org.jline</groupId><artifactId>jline</artifactId><version>3.25.1</version>
                  <outputDirectory>${jars}/jline</outputDirectory>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
