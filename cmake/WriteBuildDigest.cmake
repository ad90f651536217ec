# Writes OUTPUT, which defines getBuildDigest() from VERSION and the contents of FILES.

foreach(file ${FILES})
  file(SHA256 "${file}" digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE "${OUTPUT}"
  "namespace meshfuse { const char *getBuildDigest() { return \"${VERSION}+${digest}\"; } }\n")
