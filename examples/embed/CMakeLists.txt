cmake_minimum_required(VERSION 3.25)
project(predict LANGUAGES C)
find_package(opdock 1.0 REQUIRED OPTIONAL_COMPONENTS static)

add_executable(predict predict.c)
target_link_libraries(predict PRIVATE opdock::embed)

add_executable(score score.c)
target_link_libraries(score PRIVATE opdock::embed)

add_executable(personalise personalise.c)
target_link_libraries(personalise PRIVATE opdock::train)

if(TARGET opdock::embed_static)
  add_executable(predict-static predict.c)
  target_link_libraries(predict-static PRIVATE opdock::embed_static)
endif()
