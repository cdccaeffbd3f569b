
job_initCfc1_w"GivenTensorFill*
shape00*
values-+9¿-|ù7>-Êq>-Py>7fc1_b"GivenTensorFill*	
shape0*
values-§éf=-¦éf½