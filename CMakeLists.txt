cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(PancreasNav)

set(EXTENSION_CONTRIBUTORS "PancreasNav contributors")
set(EXTENSION_DESCRIPTION "Finds the pancreas when imaging cannot: predicts a tumour's place on a daily CBCT \
for radiotherapy, and plans and registers endoscopic ultrasound views. Research software, not a medical device.")
set(EXTENSION_DEPENDS "NA")
# Unset until the project has a public address, as is scm_url in PancreasNav.json.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "") # of Resources/Icons/PancreasNav.png
set(EXTENSION_SCREENSHOTURLS "") # of pictures in Resources/Screenshots

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})
include(CMake/PancreasNavTargets.cmake)

# The library is installed beside the modules, which import it from there.
pancreasnav_files(scripts resources pancreasnav)
slicerMacroBuildScriptedModule(NAME PancreasNavLibrary SCRIPTS ${scripts} RESOURCES ${resources})

add_subdirectory(MultiOrganDeform)
add_subdirectory(EUSPlanner)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
