find_package(GTest REQUIRED)

add_subdirectory(Support)
add_subdirectory(Layout)
add_subdirectory(Executable)
add_subdirectory(Runtime)
add_subdirectory(Emulator)
if(MESHFUSE_BUILD_COMPILER)
  add_subdirectory(Codegen)
endif()

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
