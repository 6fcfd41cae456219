# Mounted as /etc/mavenrc, which `mvn` and `mvnw` source. It names the global settings, so a project's
# own settings still apply over them. The runner puts $covey_files and $covey_hosts before this text.
covey_settings=$covey_files/maven-settings.xml
# A pom that puts a registry of its own in Maven Central's place keeps it, where the policy opens that host.
if [ -n "$covey_hosts" ] && cat pom.xml ./*/pom.xml 2>/dev/null | tr -d ' \t\r\n' | sed 's#</repository>#\n#g' |
    sed -n 's#.*<repository>##p' | grep '<id>central</id>' | grep -qE "<url>https?://($covey_hosts)[:/<]"; then
    covey_settings=$covey_files/maven-settings-own-central.xml
fi
case " $* $MAVEN_ARGS $(cat .mvn/maven.config 2>/dev/null | tr '\n' ' ')" in
*" -gs"* | *" --global-settings"*) MAVEN_OPTS="$MAVEN_OPTS -Daether.connector.http.useSystemProperties=true" ;;
*) set -- -gs "$covey_settings" "$@" ;;
esac
