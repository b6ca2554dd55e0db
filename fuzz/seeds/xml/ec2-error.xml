<?xml version="1.0"?><Response><Errors><Error><Code>X</Code><Message/></Error></Errors><!-- c --><RequestID>r-1</RequestID></Response>
