einloom_test(examples_test SOURCES examples_test.cc LIBRARIES einloom_examples)

add_test(NAME HypotenuseTest.PrintsTheSameComputedAndCompiled COMMAND hypotenuse)
set_tests_properties(HypotenuseTest.PrintsTheSameComputedAndCompiled PROPERTIES
  PASS_REGULAR_EXPRESSION "^computed: 5 13 17\non the way: 25 169 289\ncompiled: 5 13 17\n$")
