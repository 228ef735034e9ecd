#include "cli/command.hpp"

int main(int argc, char** argv) { return scalecast::run_command_line(argc, argv); }
