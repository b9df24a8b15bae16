cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(UltrasoundCartilageSeg)

# Slicer's catalogue needs public addresses. Whoever publishes the repository sets them here.
set(REPOSITORY_URL "" CACHE STRING "The repository's public address")
set(REPOSITORY_FILES_URL "" CACHE STRING "Where the repository's raw files are served")

set(EXTENSION_HOMEPAGE "${REPOSITORY_URL}")
set(EXTENSION_CONTRIBUTORS "The UltrasoundCartilageSeg developers")
set(EXTENSION_DESCRIPTION "Builds a cartilage or bone surface from tracked ultrasound while you scan, and compares it with MRI or CT. Research software, not a medical device.")
set(EXTENSION_ICONURL "${REPOSITORY_FILES_URL}/Resources/Icons/UltrasoundCartilageSeg.png")
set(EXTENSION_SCREENSHOTURLS "${REPOSITORY_FILES_URL}/docs/images/panel-scanning.png")
set(EXTENSION_DEPENDS PyTorch)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(UltrasoundCartilageSeg)

# The macro keeps paths relative to this file, so the library lands beside the module's script.
set(from_here RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS)
file(GLOB_RECURSE library_scripts ${from_here} UltrasoundCartilageSegLib/*.py)
file(GLOB_RECURSE resources ${from_here} Resources/* UltrasoundCartilageSegLib/resources/*)
slicerMacroBuildScriptedModule(
  NAME UltrasoundCartilageSegLib
  SCRIPTS ${library_scripts}
  RESOURCES ${resources}
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
