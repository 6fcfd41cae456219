wrap ctest builds.sh
wrap meson builds.sh
# A build's `test` target calls ctest or Meson by its full path, and automake's tests are such a target.
if [ -n "$(find . -maxdepth 3 \( -name CMakeLists.txt -o -name meson.build -o -name Makefile.am \) -print -quit 2>/dev/null)" ]; then
    wrap cmake builds.sh
    wrap make builds.sh
    wrap ninja builds.sh
fi
