"""Which package of conda-forge has a program, a header or a library, or stands for a package of Debian."""

import re

# Each row: conda-forge's package, its programs, its headers and libraries, and the system packages like it.
_TABLE = """
bison         | bison yacc | | bison
bun           | bun bunx | |
bzip2         | | bzlib.h libbz2 | libbz2-dev
cairo         | | cairo.h cairo libcairo | libcairo2 libcairo2-dev
clang         | clang | | clang
clangxx       | clang++ | |
cmake         | cmake ctest | | cmake
cmocka        | | cmocka.h cmocka | libcmocka-dev
cyrus-sasl    | | sasl/sasl.h libsasl2 | libsasl2-dev
deno          | deno | |
expat         | | expat.h libexpat | libexpat1-dev
ffmpeg        | ffmpeg ffprobe | libavcodec libavformat | ffmpeg libavcodec-dev libavformat-dev
flex          | flex lex | | flex
freetype      | | ft2build.h freetype2 libfreetype | libfreetype6-dev libfreetype-dev
gawk          | gawk | | gawk
geos          | geos-config | geos_c.h libgeos_c | libgeos-dev
gettext       | msgfmt msgmerge xgettext autopoint | | gettext autopoint
gfortran      | gfortran | | gfortran
ghostscript   | gs | | ghostscript
git-lfs       | git-lfs | | git-lfs
glib          | | glib.h glibconfig.h glib-2.0 libglib-2.0 libgobject-2.0 | libglib2.0-0 libglib2.0-dev
glib          | | girepository-2.0 | libgirepository-2.0-dev
gmp           | | gmp.h libgmp | libgmp-dev
gnupg         | gpg | | gnupg gnupg2 gpg
go            | go gofmt | | golang golang-go
go-task       | task | |
gperf         | gperf | | gperf
gradle        | gradle | | gradle
graphviz      | dot | graphviz/cgraph.h | graphviz libgraphviz-dev graphviz-dev
hatch         | hatch | |
icu           | | unicode/utypes.h icu-uc icu-i18n | libicu-dev
imagemagick   | magick convert identify | libMagickWand | imagemagick libmagickwand-dev
just          | just | | just
krb5          | krb5-config | krb5.h gssapi/gssapi.h | libkrb5-dev
libarchive    | bsdtar | archive.h libarchive | libarchive-dev
libboost-devel | | boost/version.hpp boost/config.hpp | libboost-dev libboost-all-dev
libcurl       | curl-config | curl/curl.h libcurl | libcurl4-openssl-dev libcurl4-gnutls-dev
libevent      | | event2/event.h libevent | libevent-dev
libflac       | flac metaflac | FLAC/all.h | flac libflac-dev
libgdal       | gdal-config ogr2ogr | gdal.h libgdal | gdal-bin libgdal-dev
libgl         | | libGL | libgl1 libgl1-mesa-glx
libjpeg-turbo | | jpeglib.h libjpeg | libjpeg-dev libjpeg-turbo8-dev libjpeg62-turbo-dev jpeg-dev
libmagic      | | magic.h | libmagic-dev
libpcap       | | pcap.h libpcap | libpcap-dev
libpng        | | png.h libpng | libpng-dev
libpq         | pg_config | libpq-fe.h libpq | libpq-dev libpq5 postgresql-dev
libprotobuf   | protoc | protobuf | protobuf-compiler libprotobuf-dev
libsndfile    | | sndfile.h libsndfile | libsndfile1 libsndfile1-dev
libsodium     | | sodium.h libsodium | libsodium-dev
libsqlite     | | sqlite3.h sqlite3 | libsqlite3-dev sqlite-dev
libuv         | | uv.h libuv | libuv1-dev
libvips       | vips | vips/vips8 libvips | libvips libvips-dev libvips42
libxml2-devel | xmllint xml2-config | libxml/parser.h libxml/xmlversion.h libxml-2.0 | libxml2-dev
libxslt       | xsltproc xslt-config | libxslt/xslt.h libxslt | libxslt-dev libxslt1-dev xsltproc
lz4-c         | lz4 | lz4.h liblz4 | lz4 liblz4-dev
maven         | mvn | | maven
meson         | meson | | meson
mysql-client  | mysql mysqladmin mysqldump | | mysql-client default-mysql-client mariadb-client
mysql-devel   | mysql_config | mysql.h mysqlclient | libmysqlclient-dev default-libmysqlclient-dev
nasm          | nasm | | nasm
ncurses       | | curses.h ncurses.h ncursesw | libncurses-dev libncurses5-dev libncursesw5-dev
ninja         | ninja | | ninja-build
nox           | nox | |
oniguruma     | | oniguruma.h oniguruma | libonig-dev
openjdk       | java javac keytool | jni.h | default-jdk default-jdk-headless default-jre default-jre-headless
openldap      | | lber.h ldap.h libldap | libldap2-dev libldap-dev
pandoc        | pandoc | | pandoc
pango         | | pango pangocairo libpango-1.0 | libpango-1.0-0 libpango1.0-dev libpangoft2-1.0-0
pcre2         | | pcre2.h libpcre2-8 | libpcre2-dev
pdm           | pdm | |
pipenv        | pipenv | | pipenv
pipx          | pipx | | pipx
pixi          | pixi | |
pnpm          | pnpm | |
poetry        | poetry | |
poppler       | pdftotext pdftoppm pdfinfo | | poppler-utils
postgresql    | psql createdb createuser pg_dump pg_isready pg_ctl initdb | | postgresql postgresql-client
readline      | | readline/readline.h libreadline | libreadline-dev
redis-server  | redis-server redis-cli | | redis redis-server redis-tools
ruby          | ruby gem bundle rake | | ruby
rust          | cargo rustc | | cargo rustc
swig          | swig | | swig
tesseract     | tesseract | | tesseract-ocr
tk            | tclsh | tcl.h | tcl tcl-dev
tmux          | tmux | | tmux
tox           | tox | | tox
unixodbc      | | sql.h libodbc | unixodbc unixodbc-dev
uv            | uv uvx | |
valgrind      | valgrind | | valgrind
xz            | | lzma.h liblzma | liblzma-dev
yaml          | | yaml.h yaml-0.1 libyaml | libyaml-dev
yarn          | yarn | | yarn
zeromq        | | zmq.h libzmq | libzmq3-dev
zsh           | zsh | | zsh
zstd          | | zstd.h libzstd | libzstd-dev
"""
_ROWS = [[cell.split() for cell in line.split("|")] for line in _TABLE.strip().split("\n")]
FOR_PROGRAM, FOR_LIBRARY, FOR_SYSTEM_PACKAGE = (
    {name: row[0][0] for row in _ROWS for name in row[column]} for column in (1, 2, 3)
)
_FOR_FOLDER = {name.partition("/")[0]: package for name, package in FOR_LIBRARY.items() if "/" in name}

_IN_IMAGE = re.compile(
    r"auto(conf(-archive)?|make)|bash|bc|binutils|build-(essential|base)|bzip2|ca-certificates|coreutils|curl"
    r"|file|g(cc|\+\+)(-\d+)?|gettext-base|git|iproute2|jq|less|lib(c6?|ffi|ssl)-dev|libmagic1|libtool|locales"
    r"|lsof|m4|make|musl-dev|netcat.*|nodejs|npm|openssh-client|openssl(-dev)?|patch|perl|pkg-?conf(ig)?"
    r"|procps|psmisc|python3?(-(dev|pip|venv|setuptools|wheel))?|ripgrep|rsync|socat|sqlite3|sudo|tar|tzdata"
    r"|(un)?zip|wget|xxd|xz-utils|zlib(1g)?-dev|zstd"
)


def package_of_header(header: str) -> str | None:
    """A library's other headers lie in the folder of a known one, or in one with the library's name."""
    folder = header.partition("/")[0]
    return FOR_LIBRARY.get(header) or _FOR_FOLDER.get(folder) or FOR_LIBRARY.get(folder)


def is_in_image(system_package: str) -> bool:
    """Whether the shipped image has this package of Debian, or what it is installed for."""
    return bool(_IN_IMAGE.fullmatch(system_package))
