<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing: it names MirrorMaker 2's jars. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>kbroker</groupId>
    <artifactId>real-kafka</artifactId>
    <version>0</version>
    <relativePath>../harness/pom.xml</relativePath>
  </parent>
  <artifactId>mirror-maker</artifactId>
  <packaging>pom</packaging>

  <properties>
    <!-- The newest release of connect-mirror that resolves. It needs the Connect of its own release. -->
    <kafka.version>4.3.1</kafka.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-mirror</artifactId>
      <version>${kafka.version}</version>
    </dependency>
  </dependencies>
</project>
