cmake_minimum_required(VERSION 3.25)
project(softsign CXX)
find_package(opdock REQUIRED)
opdock_add_plugin(softsign softsign.cpp)
