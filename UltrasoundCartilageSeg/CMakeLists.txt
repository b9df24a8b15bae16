file(GLOB_RECURSE scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.py)
slicerMacroBuildScriptedModule(
  NAME UltrasoundCartilageSeg
  SCRIPTS ${scripts}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT UltrasoundCartilageSeg.py)
endif()
