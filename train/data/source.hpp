// What a data format gives the rest of the trainer. Implement Source to train from anything else.
#pragma once

#include <memory>
#include <string>

#include "train/data/examples.hpp"

namespace opdock::train {

// Between two examples, in the reader's own terms.
struct Place {
  int64_t offset = 0;
  int64_t line = 0;
  int64_t file = 0;     // among several
  int64_t example = 0;  // in data that is split
};

// For one thread. Its errors name the file and the place.
class Reader {
 public:
  virtual ~Reader() = default;

  // Appends one example, or returns false at the end.
  virtual bool read(Examples& examples) = 0;
  // The same without keeping the example, or learning from it where that can be helped.
  virtual bool skip() {
    Examples dropped;
    return read(dropped);
  }
  virtual Place place() const = 0;
  // Reads from one place that place() has given up to another.
  virtual void seek(Place first, Place end) = 0;
  // The time that it has waited for the file since the last call.
  virtual double take_read_seconds() { return 0; }
  // Of the stored bytes that it has read since the last call or seek, if they can change.
  virtual uint64_t take_checksum() { return 0; }
  // What it has left out so far, in sentences that name the file.
  virtual std::vector<std::string> warnings() const { return {}; }
};

enum class Pass {
  learn,    // the first over the training data: vocabularies, statistics, classes
  extend,   // the first over the validation or test data, which may add classes and larger ids
  apply,    // any later one; several may run at once
  predict,  // the same without labels, over a file that has not been checked
};

// An opened set of examples.
class Source {
 public:
  virtual ~Source() = default;

  // For messages.
  virtual std::string name() const = 0;
  // At the first example. The source must outlive it.
  virtual std::unique_ptr<Reader> reader(Pass pass) = 0;
  // A number that differs after its files have been written to.
  virtual int64_t change_time() const { return 0; }
};

}  // namespace opdock::train
