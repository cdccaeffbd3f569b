// What all trainers of one job must have alike, when each has read a job file of its own.
#pragma once

#include "train/job.hpp"
#include "train/run/position.hpp"

namespace opdock::train {

struct RecipePart {
  std::string name;  // completes "they differ in their ..."
  std::string text;  // a line for each layer, parameter or setting
};

// The job's name, its files' paths and its devices do not count.
std::vector<RecipePart> recipe_of(const Job& job, const Model& model, const Course& course);

// The first line of `text` that `other` does not have in its place.
std::string_view first_differing_line(std::string_view text, std::string_view other);

}  // namespace opdock::train
